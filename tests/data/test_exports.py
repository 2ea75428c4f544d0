"""Made-up shops, in the full width of the usual platforms' exports, are read with no flags."""

import csv
import io
import json

import polars as pl
import pytest

from divrec.model.events import order_hash
from divrec_training.data.load import load_dataset
from divrec_training.data.options import DataOptions
from tests.data.helpers import by_item, categories_of, load, offered, pairs_of, roles_of, rows_of


def export(header, filled, *rows, every=None, separator=","):
    """Each row has the `filled` columns, joined by ~. All rows have the values in `every`."""
    writer = csv.DictWriter(text := io.StringIO(), header.split(","), delimiter=separator)
    writer.writeheader()
    for row in rows:
        writer.writerow((every or {}) | dict(zip(filled.split(","), row.split("~"), strict=False)))
    return text.getvalue()


def liked(dataset):
    return [(user, item) for user, item, _, weight in rows_of(dataset) if weight]


SHOPIFY_ORDERS = export(
    "Name,Email,Financial Status,Paid at,Fulfillment Status,Fulfilled at,Accepts Marketing,Currency,Subtotal,"
    "Shipping,Taxes,Total,Discount Code,Discount Amount,Shipping Method,Created at,Lineitem quantity,"
    "Lineitem name,Lineitem price,Lineitem compare at price,Lineitem sku,Lineitem requires shipping,"
    "Lineitem taxable,Lineitem fulfillment status,Billing Name,Billing Street,Billing City,Billing Zip,"
    "Billing Phone,Shipping Name,Notes,Note Attributes,Cancelled at,Payment Method,Payment Reference,"
    "Refunded Amount,Vendor,Outstanding Balance,Employee,Location,Device ID,Id,Tags,Risk Level,Source,"
    "Lineitem discount,Tax 1 Name,Tax 1 Value,Phone,Receipt Number,Duties,Payment ID,Next Payment Due At",
    "Name,Email,Lineitem sku,Lineitem name,Financial Status,Id,Tags,Cancelled at,Receipt Number",
    "#1001~ann@shop.test~COAT-S~Coat - S~paid~51~vip~~1-77",
    "#1001~ann@shop.test~PAN~Pan",
    "#1002~bo@shop.test~COAT-M~Coat - M~refunded~52",
    "#1002~bo@shop.test~PAN~Pan",
    "#1003~cy@shop.test~COAT-M~Coat - M~partially_refunded~53~vip",
    "#1004~cy@shop.test~PAN~Pan~pending~54~~2025-03-02 10:00:00 +0100",
    "#1005~~PAN~Pan~paid~55",
    every={"Created at": "2025-03-01 10:00:00 +0100", "Lineitem quantity": 1, "Lineitem price": "9.00"},
)
SHOPIFY_PRODUCTS = export(
    "Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,"
    "Option2 Name,Option2 Value,Variant SKU,Variant Grams,Variant Inventory Tracker,Variant Inventory Qty,"
    "Variant Inventory Policy,Variant Fulfillment Service,Variant Price,Variant Compare At Price,"
    "Variant Requires Shipping,Variant Taxable,Variant Barcode,Image Src,Image Position,Image Alt Text,"
    "Gift Card,SEO Title,SEO Description,Google Shopping / Google Product Category,Google Shopping / MPN,"
    "Variant Image,Variant Weight Unit,Cost per item,Status",
    "Handle,Variant SKU,Variant Price,Variant Inventory Tracker,Variant Inventory Qty,"
    "Variant Compare At Price,Image Src,Title,Body (HTML),Vendor,Type,Tags,Published,Status",
    "coat~COAT-S~80.00~shopify~3~99.00~https://shop.test/1~Coat~<p>Warm</p>~Acme~Coats~wool, new~true~active",
    "coat~COAT-M~85.00~shopify~0",
    "coat~COAT-L~85.00~shopify~2",
    "coat~~~~~~https://shop.test/2",
    "pan~PAN~20.00~~0~~~Pan~<p>Iron</p>~Bolt~Pans~new~true~active",
    "hat~HAT-S~9.00~shopify~5~~~Hat~~Acme~Hats~~true~draft",
    "hat~HAT-M~9.00~shopify~5",
)


def test_shopify(tmp_path):
    dataset = load(tmp_path, SHOPIFY_ORDERS, SHOPIFY_PRODUCTS)
    assert liked(dataset) == [
        ("ann@shop.test", "COAT-S"),
        ("ann@shop.test", "PAN"),
        ("cy@shop.test", "COAT-M"),
    ]
    assert dataset.guest_events["order"].tolist() == [order_hash("#1005")]
    assert offered(dataset) == ["COAT-L", "COAT-S", "PAN"]
    assert dataset.group_ids == ["coat"] * 3 + ["hat"] * 2 + ["pan"]
    assert (dataset.titles[0], categories_of(dataset)["COAT-L"]) == ("Coat", ["Coats"])
    assert {name: value for name, value in dataset.attributes.row(0, named=True).items() if value} == {
        "Vendor": "Acme",
        "Tags": ["wool", "new"],
        "Variant Price": 85,
        "Variant Inventory Qty": 2,
    }
    assert load(tmp_path, SHOPIFY_ORDERS).category_names == []


WOO_PRODUCTS = export(
    "ID,Type,SKU,Name,Published,Is featured?,Visibility in catalog,Short description,Description,"
    "Date sale price starts,Tax status,Tax class,In stock?,Stock,Low stock amount,Backorders allowed?,"
    "Sold individually?,Weight (kg),Allow customer reviews?,Purchase note,Sale price,Regular price,"
    "Categories,Tags,Shipping class,Images,Parent,Grouped products,Upsells,Position,Attribute 1 name,"
    "Attribute 1 value(s),Attribute 1 visible",
    "ID,Type,SKU,Name,Parent,Published,Categories,Regular price,Sale price,Stock,Backorders allowed?",
    r"10~variable~~Sock~~1~Wear > Feet\, legs, Gifts",
    "11~variation~sock-s~Sock - S~id:10~1~~5~4",
    "12~variation~sock-m~Sock - M~id:10~1~~5",
    "20~variable~belt~Belt~~-1~Wear > Belts",
    "21~variation~belt-s~Belt - S~belt~1~~30",
    "30~simple, virtual~card~Card~~1~Gifts~10~~0~notify",
    every={"In stock?": 1, "Is featured?": 0, "Sold individually?": 0, "Low stock amount": 0},
)


def test_woocommerce(tmp_path):
    orders = export(
        "order_id,order_number,order_date,paid_date,status,shipping_total,order_total,customer_id,customer_user,"
        "billing_email,billing_state,customer_note,sku,item_name,quantity,item_cost",
        "order_id,status,customer_id,billing_email,sku",
        "1~wc-completed~0~ann@shop.test~sock-s",
        "2~wc-processing~0~bo@shop.test~card",
        "3~wc-failed~0~bo@shop.test~sock-m",
        "4~wc-on-hold~9~cy@shop.test~sock-m",
        every={"order_date": "2025-03-01 10:00", "quantity": 1},
    )
    dataset = load(tmp_path, orders, WOO_PRODUCTS)
    assert liked(dataset) == [
        ("ann@shop.test", "sock-s"),
        ("bo@shop.test", "card"),
        ("cy@shop.test", "sock-m"),
    ]
    assert offered(dataset) == ["card", "sock-m", "sock-s"]
    assert by_item(dataset, dataset.group_ids) == {
        "belt": "belt",
        "belt-s": "belt",
        "sock-m": "10",
        "sock-s": "10",
    }
    assert categories_of(dataset)["sock-m"] == ["Gifts", "Wear > Feet, legs"]
    assert by_item(dataset, dataset.attributes["Sale price"]) == {"sock-s": 4}


def test_a_shop_that_logs_parents_is_offered_them(tmp_path):
    lookup = "order_item_id,order_id,product_id,variation_id,customer_id,date_created,product_qty\n"
    dataset = load(tmp_path, lookup + "1,7,10,11,3,2025-03-01,2\n2,7,30,0,3,2025-03-01,1", WOO_PRODUCTS)
    assert (roles_of(dataset)["quantity"], roles_of(dataset, "items")["item"]) == ("product_qty", "ID")
    assert (pairs_of(dataset), offered(dataset)) == ([("3", "10"), ("3", "30")], ["10", "11", "12", "30"])


def test_magento(tmp_path):
    products = export(
        "sku,store_view_code,attribute_set_code,product_type,categories,product_websites,name,description,weight,"
        "product_online,tax_class_name,visibility,price,special_price,url_key,meta_title,created_at,map_enabled,"
        "additional_attributes,qty,out_of_stock_qty,use_config_min_qty,is_qty_decimal,allow_backorders,"
        "min_cart_qty,is_in_stock,manage_stock,related_skus,configurable_variations,associated_skus",
        "sku,product_type,name,product_online,visibility,price,qty,categories,configurable_variations",
        "J-S~simple~Jacket S~1~Not Visible Individually~52.000000~4.0000",
        "J-M~simple~Jacket M~1~Not Visible Individually~52.000000~0.0000",
        "J~configurable~Jacket~1~Catalog, Search~~0.0000~Shop/Men,Shop/Sale~sku=J-S,size=S|sku=J-M,size=M",
        "J-S~simple",
        "BAG~simple~Bag~2~Catalog, Search~30.000000~9.0000~Shop/Sale",
        "PART~simple~Buckle~1~Not Visible Individually~1.000000~9.0000",
        every={"is_in_stock": 1, "manage_stock": 1, "out_of_stock_qty": "0.0000", "allow_backorders": 0},
    )
    orders = export(
        "increment_id,state,status,customer_id,customer_email,customer_group_id,customer_is_guest,created_at,"
        "item_id,product_id,product_type,sku,name,qty_canceled,qty_ordered,qty_refunded,qty_shipped,price",
        "increment_id,status,customer_id,item_id,product_id,sku,name",
        "000000001~complete~4~1~70~J-S~Jacket",
        "000000002~canceled~5~2~80~BAG~Bag",
        every={"qty_ordered": "1.0000", "qty_canceled": "0.0000", "product_type": "simple"},
    )
    dataset = load(tmp_path, orders, products)
    assert (liked(dataset), offered(dataset)) == ([("4", "J-S")], ["J-S"])
    assert by_item(dataset, dataset.group_ids) == dict.fromkeys(["J", "J-M", "J-S"], "J")
    assert categories_of(dataset)["J-S"] == ["Shop/Men", "Shop/Sale"]
    assert by_item(dataset, dataset.titles)["J-S"] == "Jacket S"


def test_bigcommerce(tmp_path):
    products = export(
        "Item,ID,Name,Type,SKU,Options,Inventory Tracking,Current Stock,Low Stock,Price,Sale Price,Brand ID,"
        "Categories,Description,Is Visible,Is Featured,Free Shipping,Image URL,Image is Thumbnail",
        "Item,ID,SKU,Current Stock,Name,Type,Inventory Tracking,Price,Categories,Is Visible",
        "Product~1~RUG~0~Rug~physical~variant~40~18;19~TRUE",
        "Variant~1~RUG-A~2",
        "Variant~2~RUG-B~0",
        "Image~1",
        "Product~2~MAT~6~Mat~physical~product~9~18~TRUE",
        "Variant~3~MAT-A~0",
        "Product~3~PDF~0~Pattern~digital~none~2~20~TRUE",
    )
    orders = (
        "Order ID,Customer ID,Customer Email,Order Date,Order Status,Product ID,Product SKU,Product Qty\n"
        "100,2,a@shop.test,25/03/2025,Shipped,1,RUG-A,1\n101,3,b@shop.test,26/03/2025,Declined,2,MAT-A,1"
    )
    dataset = load(tmp_path, orders, products, item_column="Product SKU")
    assert (liked(dataset), offered(dataset)) == ([("2", "RUG-A")], ["MAT-A", "PDF", "RUG-A"])
    assert by_item(dataset, dataset.attributes["Price"])["RUG-B"] == 40
    assert categories_of(dataset)["RUG-B"] == ["18", "19"]


def test_a_merchant_feed(tmp_path):
    feed = export(
        "g:id,g:title,g:description,g:link,g:availability,g:price,g:sale_price,g:google_product_category,"
        "g:product_type,g:brand,g:gtin,g:condition,g:adult,g:size,g:item_group_id,g:shipping",
        "g:id,g:item_group_id,g:availability,g:price,g:sale_price,g:brand,g:google_product_category",
        "t1~T~in_stock~15.00 USD~12.00 USD~Acme~Food, Drink & More > Drinks > Tea",
        "t2~T~out_of_stock~15.00 USD~~~Food, Drink & More > Drinks > Tea",
        "c1~~preorder~1,200.00 USD~~Bolt~Food, Drink & More > Cake",
        every={"g:title": 'The "best" one', "g:adult": "no", "g:gtin": "00012345678905"},
        separator="\t",
    )
    dataset = load(tmp_path, "user,item\nu,t1", feed)
    assert dataset.category_names == ["Food, Drink & More > Cake", "Food, Drink & More > Drinks > Tea"]
    assert (offered(dataset), dataset.group_ids) == (["c1", "t1"], ["", "T", "T"])
    assert dataset.attributes.select("g:price", "g:sale_price", "g:brand", "g:adult").rows() == [
        (1200, None, "Bolt", False),
        (15, 12, "Acme", False),
        (15, None, "Acme", False),
    ]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("flags", [{}, {"item_column": "items"}, {"item_column": "item_id"}])
def test_analytics_events_with_lists_of_items(tmp_path, suffix, flags):
    def event(name, visitor, *items, order="(not set)"):
        return {
            "event_date": "20250301",
            "event_timestamp": 1_740_823_200_000_000,
            "event_name": name,
            "event_params": [{"key": "page", "value": {"string_value": "/"}}],
            "event_value_in_usd": 1.5,
            "user_id": None,
            "user_pseudo_id": visitor,
            "user_first_touch_timestamp": 1_700_000_000_000_000,
            "device": {"category": "mobile", "web_info": {"browser": "x"}},
            "ecommerce": {"total_item_quantity": len(items), "transaction_id": order},
            "items": [
                {"item_id": item, "item_name": "Cup", "item_variant": "Red", "quantity": 1} for item in items
            ],
        }

    events = [event("page_view", "1.5")] * 9 + [
        event("view_item", "1.5", "007"),
        event("view_item", "1.5", "(not set)"),
    ]
    events.append(event("purchase", "2.5", "007", "B", order="T1"))
    (path := tmp_path / f"events.{suffix}").write_text("\n".join(map(json.dumps, events)))
    if suffix == "parquet":
        pl.DataFrame(events).write_parquet(path)
    dataset = load_dataset(DataOptions(str(path), **flags))
    time = 1_740_823_200
    assert rows_of(dataset) == [("1.5", "007", time, 0.25), ("2.5", "007", time, 1), ("2.5", "B", time, 1)]
    assert dataset.interactions.events["order"].tolist() == [0, order_hash("T1"), order_hash("T1")]
    assert dataset.category_names == []


def test_a_value_is_a_rating_only_beside_a_rating_event(tmp_path):
    header = "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n"
    others = "u,a,1,purchase,2.5\nu,b,2,purchase,900\n"
    assert liked(load(tmp_path, header + others)) == [("u", "a"), ("u", "b")]
    dataset = load(tmp_path, header + others + "u,c,3,Rating,1\nu,d,4,Rating,5")
    assert (liked(dataset), dataset.event_rules.min_rating) == ([("u", "a"), ("u", "b"), ("u", "d")], 3)


def test_typed_headers_and_tabs_without_quoting(tmp_path):
    log = "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t1\t2\t9\n1\t2\t5\t8\n"
    items = (
        'item_id:token\tmovie_title:token_seq\tclass:token_seq\n1\t"Quoted" film\tDrama War\n2\t"Open\tWar\n'
    )
    dataset = load(tmp_path, log, items)
    assert rows_of(dataset) == [("1", "2", 8, 1), ("1", "1", 9, 0)]
    assert (dataset.titles, dataset.category_names) == (['"Quoted" film', '"Open'], ["Drama", "War"])


def test_prestashop(tmp_path):
    orders = export(
        "id_order,reference,id_shop,id_customer,id_cart,current_state,valid,date_add,date_upd,id_order_detail,"
        "product_id,product_attribute_id,product_name,product_quantity,product_quantity_in_stock,product_price",
        "id_order,id_customer,product_id,valid",
        "1~4~10~1",
        "2~5~11~0",
        every={"date_add": "2025-03-01 10:00:00", "product_quantity": 1, "product_quantity_in_stock": 0},
        separator=";",
    )
    products = (
        "id_product;Active (0/1);Name *;Categories (x,y,z...);On sale (0/1);Quantity;"
        "Available for order (0 = No, 1 = Yes)\n"
        "10;1;Mug;Home,Home > Mugs;0;3;1\n11;0;Pot;Home,Home > Pots;0;3;1\n12;1;Pan;Home,Home > Pots;0;3;0\n"
    )
    dataset = load(tmp_path, orders, products)
    assert (liked(dataset), offered(dataset)) == ([("4", "10")], ["10"])
    assert categories_of(dataset)["10"] == ["Home", "Home > Mugs"]


def test_orders_from_an_api(tmp_path):
    lines = [{"id": 1, "sku": "a", "name": "Coat"}, {"id": 2, "sku": "b", "name": "Pan"}]
    order = {"name": "#1001", "app_id": 7, "customer": {"id": 4}, "line_items": lines}
    (path := tmp_path / "orders.jsonl").write_text(json.dumps(order))
    assert pairs_of(load_dataset(DataOptions(str(path)))) == [("4", "a"), ("4", "b")]


def test_a_list_of_quoted_names(tmp_path):
    items = "item_id:token\tcategories:token_seq\na\t'Tools', 'Nuts, bolts'\nb\t'Tools'\n"
    assert load(tmp_path, "user,item\nu,a", items).category_names == ["Nuts, bolts", "Tools"]


@pytest.mark.parametrize(
    ("rows", "titles"),
    [
        ('a~"Open\nb~Size 12"', ['"Open', 'Size 12"']),
        ('a~"Two\nlines"\nb~"x ""y"""', ["Two\nlines", 'x "y"']),
    ],
)
@pytest.mark.parametrize("separator", "\t|")
def test_stray_quotation_marks_that_pair_up_swallow_no_row(tmp_path, rows, titles, separator):
    assert load(tmp_path, "user,item\nu,a", f"item~title\n{rows}".replace("~", separator)).titles == titles
