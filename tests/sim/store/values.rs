//! What is stored of each kind of value, and what comes back.

use super::key;
use super::sessions::commits;
use super::world::World;

const PRELUDE: &str = "local things = store('things')
    local function reopened(data)
        local session = things:session('k'); session.data = data; session:release()
        session = things:session('k'); session:release()
        return session.data
    end\n";

#[test]
fn plain_values_are_plain_json_and_the_rest_are_tagged() {
    let table = [
        (
            "{ b = { 1, 'é' }, a = {}, ['$type'] = 'table' }",
            r#"{"$type":"table","a":[],"b":[1,"é"]}"#,
        ),
        ("{ [3] = 3, [2] = 2, [1] = -0 }", "[-0.0,2,3]"),
        (
            "{ 2 ^ 53 + 2, -2 ^ 63, 2 ^ 64, 0.1 }",
            "[9007199254740994,-9223372036854775808,1.8446744073709552e+19,0.1]",
        ),
        ("{ [2] = 'shield' }", r#"[null,"table",2,"shield"]"#),
        ("{ 1, a = 2, [true] = 3 }", r#"[null,"table",1,1,"a",2,true,3]"#),
        (
            "{ ['\\255'] = ('Rex 🐕'):sub(1, 6) }",
            r#"[null,"table",[null,"bytes","/w=="],[null,"bytes","UmV4IPCf"]]"#,
        ),
        ("{ 0 / 0, -math.huge }", r#"[[null,"number","nan"],[null,"number","-inf"]]"#),
        ("buffer.fromstring('hi')", r#"[null,"buffer","aGk="]"#),
        (
            "{ vec2(1, math.huge), vec3(1, 2, 0.5) }",
            r#"[[null,"Vector2",1,[null,"number","inf"]],[null,"Vector3",1,2,0.5]]"#,
        ),
        (
            "{ vec4(1, 2, 3, 4), quat(0, 0, 0, 2) }",
            r#"[[null,"Vector4",1,2,3,4],[null,"Quat",0,0,0,2]]"#,
        ),
        (
            "{ color(1, 0, 0), udim2(1, 2, 3, 4) }",
            r#"[[null,"Color",1,0,0,1],[null,"UDim2",1,2,3,4]]"#,
        ),
        ("cframe(1, 2, 3)", r#"[null,"CFrame",1,2,3,0,0,0,1]"#),
    ];
    for (luau, json) in table {
        let mut world = World::of(&[&format!(
            "{PRELUDE} things:set('first', {luau}); things:set('again', reopened(things:get('first')))"
        )]);
        commits(&mut world, 1.0);
        assert_eq!(["first", "k", "again"].map(|name| world.model.get("things", name)), [json; 3]);
    }
}

#[test]
fn only_an_entry_that_cannot_be_stored_is_left_out_and_that_is_logged_once() {
    let mut world = World::of(&["local session = store('things'):session('k')
        session.data = { coins = 1, bag = { 'rope', print, 'lamp' } }; session:save(); session:save()
        session.data.bag[2] = session.data; session:save()
        session.data.bag = { [world] = 1 }; session:save()
        print(session.active, (pcall(function() session.data = print end)), session.data.coins)"]);
    let saves =
        [r#"k={"bag":[null,"table",1,"rope",3,"lamp"],"coins":1}"#, r#"k={"bag":[],"coins":1}"#];
    assert_eq!(world.run(1.0), saves);
    assert_eq!(world.prints(0), ["true false 1"]);
    let whys = [
        "data.bag[2]: a function is",
        "data.bag[2]: the table contains itself",
        "data.bag[a key]: an Instance is",
    ];
    let errors = world.errors();
    assert!(
        errors.len() == 3 && errors.iter().zip(whys).all(|(error, why)| error.contains(why)),
        "{errors:?}"
    );
}

#[test]
fn a_session_is_saved_whole_however_deep_or_large_it_is() {
    let mut world = World::of(&[&format!(
        "{PRELUDE}
        local deep, doubled, text = {{ sword = 1 }}, {{ 'leaf', print }}, string.rep('x', 2 ^ 20)
        for _ = 1, 20000 do deep = {{ deep }} end
        deep = reopened(deep)
        for _ = 1, 20000 do deep = deep[1] end
        print(deep.sword, #reopened({{ text = string.rep(text, 5) }}).text)
        for _ = 1, 60 do doubled = {{ doubled, doubled }} end
        local back = reopened({{ doubled, table.create(10000, text), buffer.create(1), vec2(1, 2) }})
        doubled = back[1]
        for level = 1, 60 do doubled = doubled[level % 2 + 1] end
        print(doubled[1], #doubled, back[2][10000] == text, buffer.len(back[3]), back[4])"
    )]);
    world.run(2.0);
    assert_eq!(world.prints(0), ["1 5242880", "leaf 1 true 1 1, 2"]);
    assert!(world.model.get("things", "k").len() < 2 << 20 && world.errors().len() == 1);
}

#[test]
fn an_object_stays_an_object_when_it_is_or_becomes_empty() {
    let mut world = World::of(&["local things = store('things')
        things:update('k', function(it) it.n = 2; it.full.a = nil; return it end)
        local session = things:session('k'); session.data.n = 3; session:release()"]);
    world
        .model
        .put(&key("things", "k"), Some(r#"{"bag":{},"full":{"a":1},"list":[],"n":1}"#.into()));
    commits(&mut world, 1.0);
    assert_eq!(world.model.get("things", "k"), r#"{"bag":{},"full":{},"list":[],"n":3}"#);
}

#[test]
fn a_stored_number_that_luau_cannot_hold_keeps_its_digits() {
    let mut world = World::of(&[
        "store('things'):update('k', function(it) print(it.steam); it.n = 2; return it end)",
    ]);
    world.model.put(
        &key("things", "k"),
        Some(r#"{"steam":76561198012345679,"even":76561198012345680}"#.into()),
    );
    commits(&mut world, 1.0);
    assert_eq!(world.prints(0), ["76561198012345679"]);
    assert_eq!(
        world.model.get("things", "k"),
        r#"{"even":76561198012345680,"n":2,"steam":"76561198012345679"}"#
    );
}

#[test]
fn data_that_holds_one_thing_many_times_over_is_stored_no_larger_than_it_is() {
    let mut world = World::of(&["local friends = {}
        for index = 1, 10 do friends[index] = {} end
        for _, it in friends do table.move(friends, 1, 10, 1, it) end
        for key, data in { friends = friends, text = table.create(4000, string.rep('\\1', 10000)) } do
            local session = store('things'):session(key); session.data = data; session:release()
        end
        print(#store('things'):get('text')[4000], #store('things'):get('friends')[1][2][3])"]);
    commits(&mut world, 1.0);
    assert_eq!(world.prints(0), ["10000 10"]);
    assert!(world.model.values.values().all(|json| json.len() < 100_000));
}

#[test]
fn outside_dev_a_client_learns_only_the_code_of_an_engines_error() {
    let server = r#"
        local function clash()
            store("cheat-reports"):session("suspect-42")
            store("cheat-reports"):set("suspect-42", 1)
        end
        local ways = {
            clash,
            function() error(select(2, pcall(clash))) end,
            function() error(`sorry: {select(2, pcall(clash))}`, 0) end,
            function() world:add("Secret" .. "Class") end,
            function() error("you are too poor") end,
            function() store("a"):update("b", function() error("sold out") end) end,
            function() store("a"):update("b", function() world:add("SecretClass") end) end,
            function() store("cheat-reports"):set("suspect-42", { print }) end,
            function() error((select(2, pcall(clash)):gsub("^.-: ", "")), 0) end,
            function() store("a"):update("b", function() error("full: your bag is", 0) end) end,
            function(player) pcall(world.ask.invokeClient, world.ask, player, 0) error("refused: no guild", 0) end,
            function()
                local _, old = pcall(clash)
                for n = 1, 1100 do pcall(world.add, world, `No{n}`) end
                error(old)
            end,
            function(player) player:kick(`Cannot load: {select(2, pcall(clash))}`) end,
        }
        world:add("RemoteFunction", { name = "ask", accepts = "number" }).onServerInvoke = function(player, way)
            ways[way](player)
        end"#;
    let client = "world.ask.onClientInvoke = function() error('refused: ', 0) end
 for way = 1, 13 do print(select(2, pcall(world.ask.invokeServer, world.ask, way))) end";
    for is_dev in [false, true] {
        let files = [("server/main.luau", server), ("client/main.luau", client)];
        let mut world = World::with(outrigger_runtime::ServerConfig {
            shares_errors: is_dev,
            ..super::super::config(&files)
        });
        world.server(0).join("ann");
        world.run(5.0);
        let ann = &world.server(0).players[0];
        assert_eq!(
            ["cheat-reports", "suspect-42", "SecretClass"].map(|it| ann.was_sent(it)),
            [is_dev; 3]
        );
        if !is_dev {
            assert_eq!(
                ann.record.prints[..12],
                [
                    "locked",
                    "locked",
                    "sorry: locked",
                    "failed",
                    "you are too poor",
                    "sold out",
                    "failed",
                    "failed",
                    "locked",
                    "full: your bag is",
                    "refused: no guild",
                    "locked"
                ]
            );
            assert_eq!(ann.goodbye.as_ref().unwrap().detail, "Cannot load: locked");
        }
    }
}
