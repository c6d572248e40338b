"""Facts in what tools returned, and errors with their true fixes. The conversations here are model-written."""

import pytest

from loop_pipeline_tests.knowledge.conversations import claims, kept, learn, talk, texts, tool


@pytest.mark.parametrize(
    ("call", "fact"),
    [
        (("get_service", {}, {"service": "billing", "port": 8443}), ["get_service: port: 8443, service: billing"]),
        (("lookup", {"名前": "請求"}, {"ポート": 8443}), ["lookup(名前: 請求): ポート: 8443"]),
        (("wiki", {"q": "backups"}, "Backups run at 02:00."), ["wiki(q: backups): Backups run at 02:00."]),
        (("flag", {"name": "sso"}, {"enabled": False}), ["flag(name: sso): enabled: false"]),
        (("get_user", {"id": 7}, {"plan": "gold"}), ["get_user(id: 7): plan: gold"]),
        (("get_weather", {"city": "Oslo"}, "Sunny, 21 degrees"), []),
        (("restart_service", {"name": "billing"}, "billing restarted in 3 s"), []),
        (("ping", {"host": "db"}, {"status": "ok"}), []),
        (("search", {"q": "x"}, []), []),
        (("search", {"q": "x"}, ""), []),
    ],
)
def test_a_tool_result_is_a_fact_if_it_lasts(call, fact):
    assert kept("ok", tool(*call)) == fact


def test_an_error_is_kept_with_the_change_that_fixed_it():
    steps = tool("deploy", {"region": "eu"}, "Error: unknown region"), tool("deploy", {"region": "eu-west-1"}, "ok")
    (claim,) = claims("ok", *steps)
    assert claim.text == "deploy failed: unknown region\nIt worked after changing: region = eu-west-1"
    assert claim.source_event_ids == ["t-1", "t-2", "t-3", "t-4"]


@pytest.mark.parametrize(("error", "fix"), [("owner is not on the team", "owner"), ("refused", "lane = Open, owner")])
def test_a_fix_names_a_masked_value_that_changed_and_only_what_the_error_names(error, fix):
    failure = tool("add_card", {"owner": "kai@example.com", "lane": "open"}, f"Error: {error}")
    retry = tool("add_card", {"owner": "kai.ono@example.com", "lane": "Open"}, "ok")
    assert kept("ok", failure, retry) == [f"add_card failed: {error}\nIt worked after changing: {fix}"]


def test_an_error_is_kept_with_the_call_that_fixed_it():
    steps = tool("push", {}, "エラー: 認証の期限切れです"), tool("login", {}, "ok"), tool("push", {}, "ok")
    assert kept("ok", *steps) == ["push のエラー: 認証の期限切れです\n先に実行すると成功: login"]


def test_an_error_is_kept_with_the_advice_that_followed():
    error = [{"event_type": "error", "content": "ENOSPC: no space left on device"}]
    advice = "Pruning old Docker images freed the disk."
    assert kept("Please run the build.", error, advice) == [f"ENOSPC: no space left on device\n{advice}"]


def test_a_lesson_loses_the_customers_ids_and_amounts():
    failure = tool("pay", {"order_id": "A88231", "card": "gift_77120"}, "Error: gift_77120 has 12.50, not enough")
    retry = tool("pay", {"order_id": "A88231", "card": "visa_10044"}, "ok")
    assert kept("ok", failure, retry) == ["pay failed: <id> has <n>, not enough\nIt worked after changing: card"]


def test_a_passing_error_teaches_nothing():
    assert kept("ok", tool("push", {}, "Error: timeout"), tool("push", {}, "ok")) == []


def shell(command, output, name="bash"):
    return tool(name, {"command": command}, output)


BROKEN = shell("pytest tests -q", "E   ImportError: no module named shop\n1 error in 0.1s")
FAILED = "`pytest tests -q` failed: ImportError: no module named shop"
PASSED = "24 passed in 3.1s"
EDIT = tool("edit", {"path": "shop/cart.py", "old_string": "a = 1\nb = 2", "new_string": "a = 1\nb = 3"}, "Updated.")


@pytest.mark.parametrize(
    ("later", "fix"),
    [
        ([shell("ls", "shop")], ""),
        ([shell("ls", "shop"), shell("pytest tests -q", PASSED)], ""),
        ([shell("pip install -e .", "Done"), shell("make lint", "Clean")], ""),
        ([EDIT, shell("pytest tests -q --ignore tests/test_shop.py", PASSED)], ""),
        ([EDIT, shell("pytest tests -q tests/test_other.py", PASSED)], ""),
        ([EDIT, shell("pytest tests -q || true", PASSED)], ""),
        ([shell("cat Makefile", "test: ..."), shell("uv run pytest tests -q", PASSED)],
         "when run as: `uv run pytest tests -q`"),
        ([shell("pip install -e .", "Done"), shell("ls", "shop"), shell("pytest tests -q", PASSED)],
         "after calling: `pip install -e .`"),
        ([EDIT, shell("cd /app && pytest tests -q 2>&1 | tail", PASSED)],
         "after calling: edit shop/cart.py\n-b = 2\n+b = 3"),
    ],
)  # fmt: skip
def test_a_fix_counts_only_when_what_failed_later_passes(later, fix):
    assert kept("ok", BROKEN, *later) == ([f"{FAILED}\nIt worked {fix}"] if fix else [])


def test_each_error_on_the_way_gets_its_own_fix():
    second = shell("uv run pytest tests -q", "Exit code 1\nFAILED test_total - assert 2 == 3")
    assert sorted(kept("ok", BROKEN, second, EDIT, shell("uv run pytest tests -q", PASSED))) == [
        f"{FAILED}\nIt worked when run as: `uv run pytest tests -q`",
        "`uv run pytest tests -q` failed: FAILED test_total - assert 2 == 3\n"
        "It worked after calling: edit shop/cart.py\n-b = 2\n+b = 3",
    ]


def test_another_record_is_no_fix_but_another_way_to_write_the_id_is():
    missing = tool("get_parcel", {"parcel_id": "P40112"}, "Error: not found")
    assert kept("ok", missing, tool("get_parcel", {"parcel_id": "P77305"}, "ok")) == []
    assert kept("ok", missing, tool("get_parcel", {"parcel_id": "#P40112"}, "ok")) == [
        "get_parcel failed: not found\nIt worked after changing: parcel_id = #<id>"
    ]


def test_a_long_result_gives_every_item_under_its_heading():
    variants = {f"88{n:04}": {"item_id": f"88{n:04}", "colour": f"shade{n}", "available": True} for n in range(150)}
    facts = kept("ok", tool("get_product", {"product_id": "5531"}, {"name": "Desk lamp", "variants": variants}))
    assert 1 < len(facts) < 10
    assert all("name: Desk lamp" in fact and len(fact) < 1_200 and "available" not in fact for fact in facts)
    assert all(sum(f"(colour: shade{n}, item_id: 88{n:04})" in fact for fact in facts) == 1 for n in range(150))


def test_a_long_page_gives_all_its_passages():
    lines = [f"Zone {n} is served by the depot at junction {n + 7}." for n in range(90)]
    facts = kept("ok", tool("wiki", {"q": "zones"}, "\n".join(lines)))
    assert [line for fact in facts for line in fact.removeprefix("wiki(q: zones): ").splitlines()] == lines


def test_a_newer_result_of_the_same_call_replaces_the_older(store):
    def lookup(name, seconds, day):
        return talk(
            f"{name}{day}", "ok", tool("get_service", {"name": name}, {"timeout_s": seconds}), day=day, user_id="me"
        )

    learn(store, lookup("thumbs", 90, day=9), lookup("thumbs", 30, day=2), lookup("mail", 30, day=1))
    assert texts(store) == ["get_service(name: mail): timeout_s: 30", "get_service(name: thumbs): timeout_s: 90"]
