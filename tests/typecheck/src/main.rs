//! `typecheck DEFINITIONS FILE...` checks and lints each file in strict mode, and exits 1 on any
//! finding.

use std::error::Error;
use std::fs::read_to_string;

use luau_analyze::Checker;

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let mut checker = Checker::new()?;
    checker.add_definitions(&read_to_string(args.next().ok_or("no definitions were given")?)?)?;
    if checker.check("local _: string = game.tick")?.is_ok() {
        return Err("the checker let a wrong type pass".into());
    }
    let mut findings = 0;
    for path in args {
        for finding in checker.check(&read_to_string(&path)?)?.diagnostics {
            println!("{path}:{}: {}", finding.line + 1, finding.message);
            findings += 1;
        }
    }
    if findings == 0 { Ok(()) } else { Err(format!("{findings} findings").into()) }
}
