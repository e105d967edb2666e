//! The figures, and the lines of the table that show them.

/// What each round measured.
#[derive(Clone)]
pub struct Figure(pub Vec<f64>);

impl From<f64> for Figure {
    fn from(only: f64) -> Self {
        Self(vec![only])
    }
}

impl From<&Figure> for Figure {
    fn from(figure: &Figure) -> Self {
        figure.clone()
    }
}

impl Figure {
    pub fn median(&self) -> f64 {
        self.sorted()[self.0.len() / 2]
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

/// Prints one line of the table. A target is the most that the median of the rounds' ratios may be.
pub fn compare(
    what: &str,
    unit: &str,
    ours: impl Into<Figure>,
    (other, theirs): (&str, impl Into<Figure>),
    target: Option<f64>,
) {
    let (ours, theirs) = (ours.into(), theirs.into());
    let ratios = Figure(ours.0.iter().zip(&theirs.0).map(|(ours, theirs)| ours / theirs).collect());
    let (ratio, verdict) =
        (ratios.median(), |most| format!("≤ {most}× {}", verdict(ratios.median() <= most)));
    let range = match ratios.sorted()[..] {
        [least, .., most] => format!(" ({least:.2} to {most:.2})"),
        _ => String::new(),
    };
    let (ours, theirs, verdict) =
        (ours.median(), theirs.median(), target.map(verdict).unwrap_or_default());
    println!(
        "| {what} | {ours:.2} {unit} | {other} {theirs:.2} {unit} | {ratio:.2}×{range} | {verdict} |"
    );
}

pub fn state(what: &str, ours: &str, target: &str, is_met: bool) {
    println!("| {what} | {ours} | | | {target} {} |", verdict(is_met));
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
