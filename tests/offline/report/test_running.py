from tests.offline.report.tasks import halve
from vcpolicy.offline.report.running import Failure, Workers, run_all
from vcpolicy.offline.report.sheets import csv_text


def test_neither_an_error_nor_a_dead_process_loses_other_results():
    assert run_all(halve, ["die", 1, 0, 2], Workers(2), "Halving") == [
        Failure("its process died, perhaps for want of memory"),
        0.5,
        Failure("ZeroDivisionError: division by zero"),
        0.25,
    ]


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    run_all(halve, [1], Workers(), "Halving")
    out, err = capsys.readouterr()
    assert out == ""
    assert "Halving" in err
    assert "1/1" in err


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers():
    row = ["=cmd()", " +1", "@x", "-2", -2, "a;=b", 0.5]
    assert csv_text([row]) == """"'=cmd()","' +1","'@x","'-2",-2,"a;=b",0.5\n"""
