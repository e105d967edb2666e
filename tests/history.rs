//! Checks the calls that `tests/games/services` prints against the lists that its keys end with.

use std::collections::{BTreeMap, BTreeSet};

pub const KEYS: [&str; 6] = ["k1", "k2", "k3", "k4", "k5", "k6"];

#[derive(Debug)]
struct Call<'a> {
    key: &'a str,
    method: &'a str,
    tag: &'a str,
    began: f64,
    ended: f64,
    /// A position or a count, or else an error's code.
    result: Result<usize, &'a str>,
}

fn parse(line: &str) -> Option<Call<'_>> {
    let [key, method, tag, began, ended, result] =
        Vec::from_iter(line.split_once(" call ")?.1.split(' '))[..]
    else {
        return None;
    };
    let (began, ended, result) =
        (began.parse().ok()?, ended.parse().ok()?, result.parse().map_err(|_| result));
    Some(Call { key, method, tag, began, ended, result })
}

/// Each key's calls must fit one order that agrees with real time, with nothing lost or doubled. Gives how
/// many calls were answered, and how many were left in doubt.
pub fn check(log: &str, lists: &BTreeMap<&str, Vec<String>>) -> Result<(usize, usize), String> {
    let calls = Vec::from_iter(log.lines().filter_map(parse));
    for (key, list) in lists {
        if BTreeSet::from_iter(list).len() != list.len() {
            return Err(format!("{key} has a call twice: {list:?}"));
        }
        // Each answered call, with how long the list was before it and after it.
        let mut placed = Vec::new();
        for call in calls.iter().filter(|call| call.key == *key) {
            let position = list.iter().position(|tag| tag == call.tag).map(|index| index + 1);
            match (call.method, call.result, position) {
                ("addAndFail", _, Some(_)) => {
                    return Err(format!("a failed call has left a change: {call:?}"));
                }
                ("count", Ok(count), _) if count <= list.len() => placed.push((call, count, count)),
                (_, Ok(given), Some(found)) if given == found => {
                    placed.push((call, found - 1, found))
                }
                (_, Ok(_), _) => {
                    return Err(format!("an answer is not borne out by {key}: {call:?}"));
                }
                // A method that has waited too long for another has failed, though that one may have run.
                (_, Err("timeout"), _) | ("addThrough", Err("failed"), _) | (_, Err(_), None) => {}
                (_, Err(_), Some(_)) => {
                    return Err(format!("a refused call has taken effect: {call:?}"));
                }
            }
        }
        for (earlier, _, after) in &placed {
            if let Some((later, ..)) =
                placed.iter().find(|(it, before, _)| it.began > earlier.ended && before < after)
            {
                return Err(format!("{later:?} does not see {earlier:?}"));
            }
        }
    }
    let is_unexpected = |call: &&Call| {
        call.result.is_err() && (call.method, call.result) != ("addAndFail", Err("failed"))
    };
    let is_wrong = |call: &&Call| !matches!(call.result, Err("timeout" | "lost"));
    if let Some(call) = calls.iter().filter(is_unexpected).find(is_wrong) {
        return Err(format!("no fault should fail a call in this way: {call:?}"));
    }
    let in_doubt = calls.iter().filter(is_unexpected).count();
    Ok((calls.len() - in_doubt, in_doubt))
}

#[test]
fn each_kind_of_fault_is_found() {
    let lists = |list: &str| [("k1", list.split(' ').map(str::to_owned).collect())].into();
    let (a, b) = ("[s] call k1 add a 1 2 1\n", "[s] call k1 add b 3 4 2\n");
    assert_eq!(check(&[a, b, "[s] call k1 count c 1.5 3.5 0"].concat(), &lists("a b")), Ok((3, 0)));
    for (log, list, why) in [
        ([a, b, ""], "a b a", "twice"),
        ([a, b, ""], "a", "not borne out"),
        ([a, b, "[s] call k1 count c 5 6 1"], "a b", "does not see"),
        (["[s] call k1 add a 1 2 2\n", "[s] call k1 add b 3 4 1\n", ""], "b a", "does not see"),
        ([a, "[s] call k1 addAndFail b 3 4 failed", ""], "a b", "left a change"),
        ([a, "[s] call k1 add b 3 4 busy", ""], "a b", "has taken effect"),
    ] {
        assert!(check(&log.concat(), &lists(list)).unwrap_err().contains(why), "{why}");
    }
}
