//! Times the wrapper beside stock `postgres_fdw` and the remote server alone, and prints Markdown.
//!
//! Usage: `bench [--quick] [GROUP...]`

mod chart;
mod groups;
mod race;
mod report;
mod rig;

use std::process::ExitCode;
use std::time::Instant;

use groups::GROUPS;

/// How much data to use.
#[derive(Clone, Copy, PartialEq)]
enum Size {
    Full,
    /// Enough to show that the benchmark works, and too little to quote.
    Quick,
}

impl Size {
    fn of(self, full: u32) -> u32 {
        match self {
            Self::Full => full,
            Self::Quick => full.div_ceil(50),
        }
    }
}

fn main() -> ExitCode {
    let (quick, chosen): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|argument| argument == "--quick");
    let size = if quick.is_empty() { Size::Full } else { Size::Quick };

    let names = GROUPS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no group {unknown}; choose from: {}", names.join(" "));
        return ExitCode::FAILURE;
    }

    report::preamble(size);
    for (name, run) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|choice| choice == name) {
            let start = Instant::now();
            run(size);
            eprintln!("({name} took {} s)", start.elapsed().as_secs());
        }
    }
    ExitCode::SUCCESS
}
