"""The report says what is true of the compiled code, and keeps the user's text as text."""

import json
import runpy
import time
from html.parser import HTMLParser

import numpy as np
import pytest

import numstage as ns

X = np.linspace(1, 2, 50_000)
SCALE = 2.0


def line_of(function, offset):
    return function.__code__.co_firstlineno + offset


def mixed(x):
    with ns.name_scope("wide"):
        y = np.exp(x)
    for i in range(1, len(y)):
        y[i] += np.sin(y[i - 1])
    return y


def test_each_kernel_has_its_name_lines_and_schedule():
    report = ns.jit(mixed).report(X)
    wide, serial = report.kernels
    assert (report.count("*"), report.count("wide.mixed*"), report.count("other*")) == (2, 1, 0)
    assert (wide.lanes > 1, wide.is_threaded, wide.notes) == (True, True, [])
    assert (serial.lanes, serial.is_threaded, len(serial.notes)) == (1, False, 2)
    assert line_of(mixed, 4) in [at.line for at in serial.lines]
    assert all(word in str(report) for word in (wide.name, "not threaded", "contiguous 1-d"))
    assert {"staged", "rewritten", "schedule_loops", "machine code"} <= report.stages.keys()


def test_a_report_runs_nothing_and_a_profile_runs_once(capsys):
    def bump(x):
        print("ran")
        x += 1

    fast, x = ns.jit(bump), np.zeros(30)
    assert fast.report(x).seconds is None
    assert (x[0], capsys.readouterr().out) == (0, "")
    assert fast.profile(x=x).kernels[0].runs == 1
    assert (x[0], capsys.readouterr().out, fast.stats.stagings) == (1, "ran\n", 0)


def test_a_profile_of_overlapping_arguments_gives_pythons_answer():
    def shift(a, b):
        for i in range(len(a)):
            a[i] += b[i]

    x = np.ones(40)
    (kernel,) = ns.jit(shift).profile(x[1:], x[:-1]).kernels
    assert (x[-1], kernel.lanes, kernel.runs) == (40, 1, 1)


def test_a_profile_puts_the_time_where_it_is_spent():
    def lopsided(x, few, steps):
        for _ in range(steps):
            few = few[::-1] + 1
            x = np.tanh(x[::-1])
        return x, few

    start = time.perf_counter()
    report = ns.jit(lopsided).profile(X, np.ones(20), 40)
    assert report.lines[0].at.line == line_of(lopsided, 3)
    assert max(report.kernels, key=lambda x: x.seconds).runs == 40
    in_kernels = sum(x.seconds for x in report.kernels)
    assert sum(x.seconds for x in report.lines) == pytest.approx(in_kernels)
    assert 0 < in_kernels < report.seconds < time.perf_counter() - start


def test_copies_in_loops_and_calls_out_are_listed():
    def wasteful(x, a):
        kept = []
        for i in range(10):
            x[i] = np.i0(a[0])[i]
            kept.append(x.copy())
        return kept[int(x[0])], np.linalg.inv(a)

    report = ns.jit(wasteful).report(X, np.eye(20))
    assert [(x.at.line, x.bytes) for x in report.copies] == [(line_of(wasteful, 4), X.nbytes)]
    assert [(x.name, x.is_in_loop) for x in report.interpreted] == [("i0", True)]
    assert [(x.name, x.is_in_loop) for x in report.routines] == [("inv", False)]
    assert 10 * X.nbytes <= report.peak_bytes < 12 * X.nbytes


@pytest.mark.parametrize(
    ("function", "peak", "is_complete"),
    [
        (lambda x: np.exp(x) + 1, 0, True),
        (lambda x: np.sort(x)[0], X.nbytes, True),
        (lambda x: np.sort(x) @ np.sort(-x), 2 * X.nbytes, True),
        (lambda x: np.sort(x[x > 1.5])[0], None, False),
    ],
)
def test_peak_memory_counts_temporaries_that_live_together(function, peak, is_complete):
    report = ns.jit(function).report(X)
    assert report.is_peak_complete == is_complete
    assert peak is None or report.peak_bytes == pytest.approx(peak, rel=0.01)


def test_each_restaging_has_its_reason(monkeypatch):
    def scaled(x, y):
        return (x + y) * SCALE

    fast = ns.jit(scaled)
    single = X.astype("f4")
    for args in ((X, X), (single, X), (single, X[:1])):
        fast(*args)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    fast(single, X[:1])
    report = fast.report(X, X)
    dtype, size, scale = report.restagings
    assert "x is a" in dtype and "float32" in dtype
    assert "y.shape[0]" in size and "SCALE is 2.0" in scale
    assert "SCALE is any float" in report.guards


def test_rules_that_fired_are_counted_for_a_gradient_too():
    report = ns.grad(lambda x: x[1:][1:].sum()).report(X)
    assert report.rules and all(report.rules.values())
    assert json.loads(report.to_json())["rules"] == report.rules


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = [], {}, ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    markup = '</script><img src="x" onerror="f()">$name'
    script = tmp_path / '"><img src=x>.py'
    script.write_text(
        "import numstage as ns\n"
        "def f(table):\n"
        f"    with ns.name_scope({markup!r}):\n"
        f"        return table[{markup!r}] + 1  # é\n",
        encoding="utf-8",
    )
    function = runpy.run_path(script)["f"]
    function.__qualname__ = markup
    report = ns.jit(function).report({markup: X})
    report.save(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert (page.tags.count("script"), "img" in page.tags) == (1, False)
    assert not {"src", "href", "onerror"} & page.attributes.keys()
    assert all(text in page.text for text in (markup, "+ 1  # é", "loop", "kernel:"))
    frame = Page(report._repr_html_())
    assert (frame.tags, frame.attributes["srcdoc"]) == (["iframe"], report.to_html())


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("windows", lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()),
        ("tabs 日本", lambda text: ("\f" + text.replace("    ", "\t").rstrip()).encode()),
        ("latin\udce9", lambda text: b"# coding: latin-1\n" + text.encode("latin-1")),
    ],
)
def test_source_as_people_save_it(tmp_path, name, encode):
    path = tmp_path / f"{name}.py"
    try:
        path.write_bytes(encode("def f(x):\n    größe = x * 2  # é\n    return größe\n"))
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    ns.jit(runpy.run_path(str(path))["f"]).report(X).save(tmp_path / "page.html")
    assert "größe = x * 2  # é" in (tmp_path / "page.html").read_text(encoding="utf-8")
