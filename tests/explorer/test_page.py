"""The page in headless Chromium, against a real service."""

import json
import subprocess
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.explorer.names import ADMIN_KEY, API_KEY, MARKUP, ODD_CATEGORY, ODD_ITEM, ODD_USER
from tests.service.servers import environment, program

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens the page. Afterwards there must have been no script error, policy breach or foreign request."""
    contexts, faults = [], []

    def visit(service, user=None, **options):
        origin = f"http://127.0.0.1:{service.port}/"
        contexts.append(context := browser.new_context(**options))
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(origin + (f"#{urlencode({'user': user})}" if user else ""))
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def shows(page, place, reply):
    assert reply.ids
    expect(page.locator(f"{place} .title")).to_have_text([item["title"] for item in reply.json["items"]])


def curl_ids(page, **variables):
    command = f"{page.locator('#curl').text_content()} --silent --noproxy 127.0.0.1"
    program("curl")
    reply = subprocess.check_output(command, shell=True, env=environment(**variables))
    return [item["item_id"] for item in json.loads(reply)["items"]]


def test_a_users_history_and_both_lists(visit, service, client):
    page = visit(service, "42")
    page.locator("#diversity").fill("1")
    plain, varied = (client.recommend("42", k=10, diversity=level, details=True) for level in (0, 1))
    for place, reply in ("#plain", plain), ("#varied", varied):
        shows(page, place, reply)
        items = reply.json["items"]
        expect(page.locator(f"{place} .reason")).to_have_text([item["reason"]["text"] for item in items])
        coverage = len({name for item in items for name in item["categories"]})
        expect(page.locator(f"{place} .coverage")).to_have_text(f"{coverage} categories")
        expect(page.locator(f"{place} .mix span")).to_have_count(coverage)
    assert page.locator(".swapped").count() == len(set(varied.ids) - set(plain.ids)) > 0
    history = client.get("/explorer/history", user_id="42").json
    expect(page.locator("#history .title")).to_have_text([item["title"] for item in history["items"]])
    expect(page.locator("#history-legend .tag").first).to_have_text(history["mix"][0][0])
    colours = page.eval_on_selector_all(".tag", "tags => tags.map(t => [t.textContent, t.style.cssText])")
    assert len(set(map(tuple, colours))) == len(dict(colours)) == len(set(dict(colours).values()))


def test_options_change_the_lists_and_the_curl_command_gives_the_same(visit, service, client):
    page = visit(service, "42")
    page.get_by_label("Items (k)").fill("7")
    page.get_by_label("Most per category").fill("3")
    page.get_by_label("Include seen").check()
    for label, name in ("Only", "Toys"), ("Only", "Pets"), ("Only", ODD_CATEGORY), ("Without", "Games"):
        page.get_by_label(f"{label} category").fill(name)
        page.keyboard.press("Enter")
    options = {"k": 7, "max_per_category": 3, "include_seen": True, "details": True}
    options |= {"category": ["Toys", "Pets", ODD_CATEGORY], "exclude_category": "Games"}
    shows(page, "#varied", before := client.recommend("42", **options))
    page.locator("#varied").get_by_title("Exclude").first.click()
    shows(page, "#varied", after := client.recommend("42", **options, exclude=before.ids[0]))
    assert curl_ids(page) == after.ids
    page.get_by_label("Remove filter: Not").click()
    shows(page, "#varied", before)


def test_mistakes_are_named_and_can_be_undone(visit, service):
    page = visit(service, "42")
    page.get_by_label("Only category").fill("Toyz")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("unknown category 'Toyz'")
    page.get_by_label("Remove filter").click()
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_label("Items (k)").fill("1001")
    expect(page.get_by_role("alert")).to_contain_text("Items (k): ")


def test_a_session_and_similar_items_with_text_that_looks_like_markup(visit, service, client):
    page = visit(service)
    expect(page.locator("#history .title").first).to_be_visible()
    page.get_by_label("User id").fill("O'NEIL")
    page.locator("#user-matches").get_by_role("button", name=ODD_USER).click()
    expect(page.locator("#subject")).to_have_text(f"User {ODD_USER}")
    shows(page, "#varied", reply := client.recommend(ODD_USER, k=10, details=True))
    assert curl_ids(page) == reply.ids

    page.get_by_text("A session").click()
    page.get_by_label("Item title or id").fill("grosse MUG")
    expect(page.locator("#item-matches .title")).to_have_text([MARKUP])
    page.locator("#item-matches").get_by_title("Add to the session").click()
    expect(page.locator("#history-legend .tag").first).to_have_text(ODD_CATEGORY)
    shows(page, "#varied", reply := client.post("/recommend", history=[ODD_ITEM], k=10, details=True))
    assert curl_ids(page) == reply.ids

    page.locator("#history .title").click()
    expect(page.locator("#similar-title")).to_have_text(f"Similar to {MARKUP}")
    shows(page, "#similar", similar := client.similar(ODD_ITEM, k=10, diversity=0, details=True))
    assert page.locator("body :is(b, i, s, u), main img, dialog img").count() == 0
    page.locator("#similar").get_by_title("Add to the session").first.click()
    shows(page, "#varied", client.post("/recommend", history=[ODD_ITEM, similar.ids[0]], k=10, details=True))
    page.get_by_title("Remove from the session").first.click()
    shows(page, "#varied", reply)


def test_the_model_panel(visit, service, client, trained):
    page = visit(service, "42")
    expect(page.locator("#facts")).to_contain_text(client.get("/readyz").json["model_version"])
    expect(page.locator("#facts")).to_contain_text("Users500Items1,200")
    expect(page.get_by_text("Synthetic data")).to_be_visible()
    page.get_by_label("Items (k)").fill("90")
    results = trained[1].metrics["results"]
    [usual] = [r for r in results if (r["method"], r["diversity"], r["k"]) == ("divrec", 0.5, 100)]
    expect(page.locator("#curve-note")).to_contain_text(f"to {usual['recall']:.3f}.")
    ring, points = page.locator("circle.current"), page.locator("circle.level, circle.default")
    assert float(ring.get_attribute("cx")) == pytest.approx(float(points.nth(2).get_attribute("cx")))
    expect(points.nth(2)).to_have_class("default")


def test_by_keyboard_alone(visit, service, client):
    page = visit(service, "42")
    keys, focused = page.keyboard, page.locator(":focus")
    expect(page.locator("#varied li")).to_have_count(10)

    def tab_to(selector):
        for _ in range(150):
            keys.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("#user-search")
    keys.type("7\n")
    shows(page, "#varied", client.recommend("7", k=10, details=True))
    tab_to("#diversity")
    keys.press("End")
    shows(page, "#varied", varied := client.recommend("7", k=10, diversity=1, details=True))
    tab_to("#varied .title")
    keys.press("Enter")
    expect(page.locator("#similar li")).to_have_count(10)
    keys.press("Escape")
    expect(focused).to_have_text(varied.json["items"][0]["title"])
    keys.press("Tab")
    keys.press("Enter")
    shows(page, "#varied", client.post("/recommend", history=varied.ids[:1], k=10, diversity=1, details=True))
    expect(page.locator("#varied li:first-child :focus")).to_have_text("+")


def test_a_phone_in_light_and_dark(visit, service):
    page = visit(service, ODD_USER + "x" * 200, viewport={"width": 340, "height": 700}, color_scheme="light")
    expect(page.locator("#varied").get_by_text(MARKUP, exact=True)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    red = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    assert page.evaluate(red) > 200
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(red) < 50


def test_each_key_opens_only_its_part(visit, locked):
    page = visit(locked, "42")

    def enter(key):
        page.get_by_label("Key", exact=True).fill(key)
        page.keyboard.press("Enter")

    expect(page.get_by_role("alert")).to_contain_text("Enter a key")
    enter("wröng")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    enter(API_KEY)
    expect(page.locator("#varied li")).to_have_count(10)
    expect(page.locator("#history-note")).to_contain_text("need the admin key")
    expect(page.locator("#random")).to_be_disabled()
    assert len(curl_ids(page, DIVREC_API_KEY=API_KEY)) == 10
    enter(ADMIN_KEY)
    expect(page.locator("#history .title").first).to_be_visible()
    assert ADMIN_KEY not in page.content() + page.url
    expect(page.locator("#curve-note")).to_contain_text("no figures")
    expect(page.get_by_text("Synthetic data")).to_be_hidden()
