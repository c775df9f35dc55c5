"""Commands match what is labelled by name, and refuse a doubt with the option that settles it."""

import json
from pathlib import Path

import pytest

import dotswarm
from dotswarm._files.edge_columns import Choices
from dotswarm._files.graphs import read_graph, read_preferences
from dotswarm._files.hints import Hints

MATRIX = "area,rooms,total\n100,3,7\n50,1,2\n"


@pytest.fixture
def save(cli):
    def save(**texts):
        for name, text in texts.items():
            Path(name).write_text(text, encoding="utf-8")

    return save


@pytest.mark.parametrize(
    "vector",
    [
        "name,value\nrooms,0\narea,1\ntotal,1000\n",
        "total,1000\narea,1\nrooms,0\n",
        ",0\ntotal,1000\nrooms,0\narea,1\n",
        "unit,weight,feature\nm,1000,Total\nm,1,Area\nm,0,Rooms\n",
        "TOTAL;Area;rooms\n1000;1;0\n",
        "rooms = 0\ntotal = 1000\narea = 1\n",
        ",w\n0,1\n1,0\n2,1000\n",
        "w\n1\n0\n1000\n",
    ],
)
def test_a_vector_is_matched_to_the_columns_by_name(cli, save, vector):
    save(X=MATRIX, w=vector)
    assert cli("matvec", "X", "w")[1].split() == ["7100", "2050"]


def test_names_that_are_numbers_are_matched_too(cli, save):
    save(X="city,2020,2021\nOslo,1,10\n", w="year,w\n2021,5\n2020,3\n")
    assert cli("matvec", "X", "w", "--header")[1] == "53\n"


def test_names_that_differ_are_refused_until_an_option_ignores_them(cli, save):
    save(X=MATRIX, w="area,1\nroms,0\ntotal,1000\n")
    status, _, notes = cli("matvec", "X", "w")
    assert status == 1
    assert "lacks 'rooms', and also has 'roms'" in notes
    assert "--by-position" in notes
    assert cli("matvec", "X", "w", "--by-position")[1].split() == ["7100", "2050"]


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("source_type,source,target,weight\nweb,a,b,1\n", {}),
        ("to_id,from_id\nb,a\n", {}),
        ("ToNodeId\tFromNodeId\nb\ta\n", {}),
        ("start_time,end_time,from_station,to_station\n1,2,a,b\n", {"weight": "none"}),
        ("started,ended,end_station,start_station\n09:00,09:10,b,a\n", {}),
        ("count,Target,Source,Weight,note\n7,b,a,1,fine\n", {}),
        ("to,who,weight\nb,a,1\n", {}),
        ("from,to\na,b\nfrom,to\n", {}),
        ("Trips,,\nfrom,to,n\na,b,1\nTotal,,1\n", {}),
        (",b,a\na,1,0\nb,0,0\n", {}),
        ("start_id,start_name,end_id,end_name\nx,a,y,b\n", {"source": "2", "target": "end_name"}),
    ],
)
def test_an_exact_name_beats_a_guess_at_an_edges_ends(cli, text, choices):
    Path("edges").write_text(text)
    graph = read_graph(Path("edges"), Hints(), Choices(**choices))
    links = graph.links.todok()
    assert {(graph.nodes[i], graph.nodes[j]): w for (i, j), w in links.items()} == {("a", "b"): 1}


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("from_city,from_port,to_city,to_port\na,b,c,d\n", "--source and --target"),
        ("kind,who,whom,weight\nx,a,b,1\n", "--source and --target"),
        ("from,to,count,score\na,b,1,2\n", "--weight"),
    ],
)
def test_a_doubt_about_an_edges_columns_names_the_option(save, text, option):
    save(edges=text)
    with pytest.raises(dotswarm.InputError, match=option):
        read_graph(Path("edges"), Hints(), Choices())


@pytest.mark.parametrize(
    "text", ["weight,node\n2,1\n1,2\n", "why,node,weight\n,,-\nx,1,2\ny,2,1\n"]
)
def test_preferences_have_their_columns_in_any_order(save, text):
    save(liked=text)
    assert read_preferences(Path("liked"), ["1", "2"], Hints()).tolist() == [2, 1]


def test_escape_codes_in_a_name_do_not_reach_the_terminal(cli, save):
    save(edges="from,to,\x1b[2J\n\x1b[31ma,b,x\n")
    _, output, notes = cli("pagerank", "edges")
    assert ("\x1b" in output + notes, "\\x1b[31ma" in output) == (False, True)
    assert "\x1b[31ma" in json.loads(cli("pagerank", "edges", "--json")[1])["scores"]


ROWS = [(n, n * n % 7, n % 2 == 0) for n in range(12)]


def test_fit_finds_the_target_by_name_in_a_test_file(cli, save):
    save(
        train="a,b,sold,y\n" + "".join(f"{a},${b},{c},{2 * a - b + 5 * c}\n" for a, b, c in ROWS),
        test="Y,sold,b,id,a\n"
        + "".join(f"{2 * a - b + 5 * c},{c},{b},9,{a}\n" for a, b, c in ROWS),
    )
    _, output, notes = cli("fit", "train", "--test", "test", "--json")
    assert json.loads(output)["coef"] == pytest.approx([2, -1, 5], abs=0.01)
    assert "test: R2 1.0000" in notes
    assert "skipped 'id'" in notes


@pytest.mark.parametrize("prefix", ["flat", "10"])
def test_fit_pairs_two_files_by_their_ids(cli, save, prefix):
    save(
        X="id,a,b\n" + "".join(f"{prefix}{a},{a},{b}\n" for a, b, _ in ROWS),
        y="y,id\n" + "".join(f"{2 * a - b},{prefix}{a}\n" for a, b, _ in ROWS[::-1]),
    )
    assert json.loads(cli("fit", "X", "y", "--json")[1])["coef"] == pytest.approx([2, -1], abs=0.01)


def test_fit_takes_a_file_of_classes(cli, save):
    save(
        X="a,b\n" + "".join(f"{a},{b}\n" for a, b, _ in ROWS),
        y="state\n" + "".join("ok\n" if a < 6 else "fault\n" for a, _, _ in ROWS),
    )
    assert json.loads(cli("fit", "X", "y", "--json")[1])["classes"] == ["fault", "ok"]


def test_no_output_replaces_a_file_that_the_fleet_replays(cli, save):
    save(X=MATRIX, w="1,2,3\n", signal="1\n2\n")
    status, _, notes = cli(
        "matvec", "X", "w", "-o", "signal", "--fleet", "emulator://?replay=signal"
    )
    assert (status, "also an input" in notes, Path("signal").read_text()) == (1, True, "1\n2\n")
