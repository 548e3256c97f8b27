import pytest

from freshrank.events import FreshrankError, Item

LOG = "user,item,time\nu,1,5\n"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("who,item\na,b\n", {}, r"no user column .*1='who', 2='item'.*add --column user=NAME"),
        ("user_id,customer_id,sku\n1,2,3\n", {}, "--column user=user_id or --column user=customer_id"),
        ("1,2,3\n4,5,6\n", {}, "no header.*--column user=POSITION --column item=POSITION"),
        (LOG, {"columns": {"rating": "stars"}}, "no column 'stars'"),
        ("user,item,seen\nu,i,2024-01-01\n", {}, "add --column time=seen"),
        ("user,item,play_time_ms\nu,i,5\n", {"context": ("play_time_ms",)}, "is an outcome"),
        ("user,item,click,label\nu,i,1,0\n", {}, "--column action=click or --column action=label"),
    ],
)
def test_a_doubtful_column_names_the_flag_to_add(read, content, options, message):
    with pytest.raises(FreshrankError, match=message):
        read(content, **options)


def test_positions_without_a_header(read, write):
    columns = {"user": "1", "item": "2", "rating": "3", "time": "4", "category": "3"}
    movies = write('10::"Heat": A Tale (1995)::Action|Crime\n', "movies.dat")
    log = read("1::10::5::978300760\n1::11::3::978300761\n", columns=columns, delimiter="::", items=movies)
    assert log.rows == [("1", "10", "click", 978300760), ("1", "11", "skip", 978300761)]
    assert log.items["10"].attributes["category"] == ["Action", "Crime"]


@pytest.mark.parametrize("header", ["", "who,what,at\n"])
def test_positions_lose_no_row_and_read_no_header_as_one(read, header):
    log = read(header + "ann,hat,5\nbob,cap,6\n", columns={"user": "1", "item": "2", "time": "3"})
    assert ([event.user for event in log.events], log.summary.rejected) == (["ann", "bob"], {})


def test_ratings_split_at_like_from(read):
    log = "user,item,rating,time\nu,a,3,1\nu,b,2.5,2\nu,c,good,3\n"
    assert [event.action for event in read(log, like_from=3).events] == ["click", "skip"]
    assert read(log).summary.warnings[-1] == "no event is an engagement; lower --like-from"


def test_one_column_of_zeros_and_ones(read):
    log = read("user,item,ok,time\nu,a,1,1\nu,b,FALSE,2\n", columns={"action": "ok"})
    assert [event.action for event in log.events] == ["click", "skip"]


def test_a_column_per_action(read):
    header = "user,item,time,is_like,is_click,is_hate,is_rand,tab\n"
    log = read(header + "u,a,1,1,1,0,1,3\nu,b,2,0,0,1,1,4\n", context=("Tab",))
    assert [(event.item, event.action, event.context) for event in log.events] == [
        ("a", "click", {"tab": 3}),
        ("a", "like", {"tab": 3}),
        ("b", "skip", {"tab": 4}),
        ("b", "hide", {"tab": 4}),
    ]


def test_action_columns_can_be_named(read):
    log = read("user,item,time,click,Is Pinned\nu,a,1,1,1\n", columns={"action": "click,Is Pinned"})
    assert [event.action for event in log.events] == ["click", "pinned"]


def test_a_return_is_no_engagement(read):
    log = read("user,item,qty,time\nu,a,2,1\nu,a,-2,2\n")
    assert (len(log.events), log.summary.rejected) == (1, {"negative quantity": 1})


def test_attributes_get_their_types(read, write):
    items = write(
        "id;title;Genres;brand_id;price;new;embedding;colours;hidden\n"
        "1;1984;a|b;17.0;1.234,5;TRUE;[0.5, -1];red|blue;no\n"
        "2;x|y;1,2;007;2,25;false;0.25 2;red;yes\n"
        "3\n"
        ";nameless\n",
        "items.csv",
    )
    log = read(LOG, items=items, users=write("user_id,age,zip\nu,30,01234\nu,31,01234\n", "users.csv"))
    assert log.items["1"].attributes == {
        "title": "1984",
        "category": ["a", "b"],
        "brand_id": "17",
        "price": 1234.5,
        "new": True,
        "embedding": [0.5, -1.0],
        "colours": ["red", "blue"],
    }
    second = log.items["2"]
    assert second.hidden
    assert [second.attributes[name] for name in ("title", "category", "brand_id")] == [
        "x|y",
        ["1", "2"],
        "007",
    ]
    assert log.items["3"] == Item("3", {})
    assert log.profiles == {"u": {"age": 31, "zip": "01234"}}
    assert log.summary.rejected == {"items file: missing item": 1}


def test_without_an_item_file_the_latest_category_in_the_log_counts(read):
    log = read("user,item,category,time\nu,a,boots,9\nu,a,shoes,1\nu,b,,2\n")
    assert log.items == {"a": Item("a", {"category": "boots"})}
