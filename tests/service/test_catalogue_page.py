"""The examples of docs/catalogue.md."""

import json

from tests.service.servers import Service, Site
from tests.test_manual import blocks, curl


def test_each_example_gives_the_reply_shown(tmp_path, trained):
    site, page = Site(tmp_path), "docs/catalogue.md"
    site.publish(*trained)
    with Service(site, workers=1) as service:
        replies = [curl(example, service) for example in blocks(page, "sh")]
    assert replies == list(map(json.loads, blocks(page, "json")))
