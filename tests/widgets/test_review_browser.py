"""The review widget in JupyterLab."""

import pytest
from playwright.sync_api import expect

from promptreg_nb.domain.case import Case
from promptreg_nb.storage.labels import read_labels
from tests.support.review_reports import (
    JUDGE_REASON,
    build_graded_sample,
    build_plain_row,
    build_review_report,
    write_review_run,
)

pytestmark = pytest.mark.browser

MARKUP = "<script>window.hit = 1</script><img src=x onerror='window.hit = 1'> $5 or $10 **bold**\n| a | b |\n|---|---|"


def press_and_expect_count(page, keys, expected_count):
    page.wait_for_selector(".pr-review:not([aria-busy=true])")
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator(".pr-count")).to_contain_text(expected_count)


def test_keyboard_labels_persist_after_kernel_restart(lab):
    write_review_run(build_review_report([build_plain_row(number) for number in range(6)]), lab.directory)
    labels_path, frames = lab.directory / "chat" / "labels.jsonl", []
    lab.page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(str(frame))))
    page = lab.open_notebook(notebook="review.ipynb")
    cell_count = page.locator(".jp-Cell").count()
    first_replies = page.locator(".pr-reply").all_inner_texts() if page.wait_for_selector(".pr-reply") else []
    assert first_replies[0] in "".join(frames)
    assert JUDGE_REASON not in "".join(frames)

    page.locator(".pr-count").click()
    press_and_expect_count(page, ["4", "3", "Backspace", "2", "y", "n", "n", "y", "d", "5", "c"], "0 of 6")
    page.keyboard.type("a bit curt 太生硬")
    press_and_expect_count(page, ["Enter", "a"], "1 of 6")
    page.locator(".pr-last-label > summary").click()
    expect(page.locator(".pr-last-label")).to_contain_text(JUDGE_REASON)
    press_and_expect_count(page, "b", "2 of 6")
    page.get_by_role("button", name="Tie").click()
    press_and_expect_count(page, [], "3 of 6")
    press_and_expect_count(page, "u", "2 of 6")
    third_replies = sorted(page.locator(".pr-reply").all_inner_texts())
    assert page.locator(".jp-Cell").count() == cell_count

    first_label, second_label = read_labels(labels_path)
    assert (first_label.winner, first_label.note, second_label.winner) == ("a", "a bit curt 太生硬", "b")
    assert [
        (reply.text, reply.score, reply.passed, reply.vetoes, reply.dimensions) for reply in first_label.replies
    ] == [
        (first_replies[0], 4, True, {"stalking": False}, {"warmth": 5}),
        (first_replies[1], 2, False, {"stalking": True}, {}),
    ]

    lab.restart_kernel()
    lab.run_all()
    press_and_expect_count(page, [], "2 of 6")
    assert sorted(page.locator(".pr-reply").all_inner_texts()) == third_replies
    assert lab.evaluate_python("len(review.labels)") == "4"


def test_markup_renders_as_text_and_failed_save_displays_error(lab):
    write_review_run(
        build_review_report(
            [(Case(MARKUP, MARKUP, context=MARKUP), build_graded_sample(MARKUP), build_graded_sample("ring\x07"))]
        ),
        lab.directory,
    )
    labels_path = lab.directory / "chat" / "labels.jsonl"
    page = lab.open_notebook("import promptreg_nb as pr\npr.review(annotator='<b>a</b>', language='zh')")
    press_and_expect_count(page, [], "已标注 0 / 1")
    assert sorted(page.locator(".pr-reply").all_text_contents()) == [MARKUP, r"ring\x07"]

    labels_path.mkdir()
    page.locator(".pr-count").click()
    press_and_expect_count(page, "5a", "0 / 1")
    expect(page.locator(".pr-error")).to_contain_text("未保存。 chat/labels.jsonl can't be written")
    labels_path.rmdir()
    press_and_expect_count(page, "a", "1 / 1")
    expect(page.locator(".pr-error")).to_be_hidden()
    assert read_labels(labels_path)[0].replies[0].score == 5

    page.locator(".pr-last-label > summary").click()
    expect(page.locator(".pr-last-label .pr-input")).to_contain_text("$5 or $10 **bold**")
    assert page.locator(".pr :is(script, img, table, mjx-container)").count() == 0
    assert page.evaluate("window.hit") is None
