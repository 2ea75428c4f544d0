API_KEY, ADMIN_KEY = "test-only-api-key", "test-only-admin-key"
MARKUP = '<b>Große</b> <img src="x"> &amp; "quoted" \\ mug'
ODD_USER = "<i>o'neil</i> a/b?c#é $HOME"
ODD_ITEM = "<s>it's</s> 50%/x"
ODD_CATEGORY = "<u>R&D</u> 'n' more"
