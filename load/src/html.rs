//! A test's report: one page with no script and nothing to fetch.

use html_escape::encode_text;

use crate::summary::{Sample, Summary};
use crate::text::COST_HEADINGS;
use crate::times::Percentiles;

/// The plot's box within a chart of 560 by 230.
const LEFT: f64 = 48.0;
const TOP: f64 = 26.0;
const WIDTH: f64 = 500.0;
const HEIGHT: f64 = 176.0;

type Series = (&'static str, fn(&Sample) -> Option<f64>);

const CHARTS: [(&str, &[Series]); 5] = [
    ("Bots playing, fewest in each second", &[("", |it| Some(it.playing as f64))]),
    ("Round trip, ms", &[("p50", |it| it.round_trip_p50), ("p99", |it| it.round_trip_p99)]),
    ("Tick, ms", &[("p99 on all nodes", |it| it.tick_p99)]),
    (
        "Traffic, kB/s",
        &[("down", |it| Some(it.bytes_down / 1e3)), ("up", |it| Some(it.bytes_up / 1e3))],
    ),
    ("The generator's own CPU, cores", &[("", |it| Some(it.own_cores))]),
];

impl Summary {
    pub fn html(&self) -> String {
        let checks = self.checks.iter().map(|it| {
            let (verdict, name, detail) =
                (it.verdict.to_string(), encode_text(&it.name), encode_text(&it.detail));
            format!(
                "<tr><td class={}>{verdict}<td>{name}<td class=dim>{detail}",
                verdict.to_lowercase()
            )
        });
        let facts = self
            .identity()
            .into_iter()
            .chain(self.facts())
            .map(|(label, it)| format!("<tr><td class=dim>{label}<td>{}", encode_text(&it)));
        let times =
            self.times().into_iter().map(|(what, Percentiles { count, p50, p90, p99, max })| {
                format!(
                    "<tr><td>{}<td>{count}<td>{p50:.1}<td>{p90:.1}<td>{p99:.1}<td>{max:.1}",
                    encode_text(&what)
                )
            });
        let cells = |tag: &str, row: &[String]| {
            String::from_iter(row.iter().map(|it| format!("<{tag}>{}", encode_text(it))))
        };
        let costs = self.faults.iter().map(|it| format!("<tr>{}", cells("td", &it.cells())));
        let costs = match String::from_iter(costs) {
            rows if rows.is_empty() => rows,
            rows => format!(
                "<section><table class=times><tr>{}{rows}</table></section>",
                cells("th", &COST_HEADINGS.map(str::to_owned))
            ),
        };
        let charts = CHARTS.iter().filter(|_| !self.timeline.is_empty());
        format!(
            include_str!("report.html"),
            style = include_str!("report.css"),
            outcome = self.outcome(),
            class = if self.passed { "passed" } else { "failed" },
            costs = costs,
            joined = self.join_ms.percentiles().count,
            date = humantime::format_rfc3339_seconds(self.about.date),
            bots = self.bots,
            seconds = self.seconds.round(),
            checks = String::from_iter(checks),
            charts = String::from_iter(charts.map(|(title, series)| self.chart(title, series))),
            facts = String::from_iter(facts),
            times = String::from_iter(times),
        )
    }

    fn chart(&self, title: &str, series: &[Series]) -> String {
        let highest = series
            .iter()
            .flat_map(|(_, read)| self.timeline.iter().filter_map(read))
            .fold(0.0, f64::max);
        let (step, seconds) = (round_step(highest / 4.0), self.seconds.max(1.0));
        let x = |second: f64| LEFT + WIDTH * second / seconds;
        let y = |value: f64| TOP + HEIGHT * (1.0 - value / (4.0 * step));
        let mut svg = String::new();
        for value in [0.0, 1.0, 2.0, 3.0, 4.0].map(|line| line * step) {
            let (y, label) = (y(value), value as f32);
            svg += &format!(
                r#"<path class="grid" d="M{LEFT} {y:.1}h{WIDTH}"/><text x="42" y="{:.1}" text-anchor="end">{label}</text>"#,
                y + 4.0
            );
        }
        let marks = (0..).map(|mark| f64::from(mark) * round_step(seconds / 8.0));
        for second in marks.take_while(|second| *second <= seconds) {
            svg += &format!(
                r#"<text x="{:.1}" y="220" text-anchor="middle">{} s</text>"#,
                x(second),
                second as f32
            );
        }
        for (index, moment) in self.faults.iter().enumerate() {
            let (x, top) = (x(moment.second), 9 + 11 * (index % 2));
            svg += &format!(r#"<path class="fault" d="M{x:.1} {}V{}"/>"#, top + 3, TOP + HEIGHT);
            svg += &format!(
                r#"<text class="fault" x="{x:.1}" y="{top}" text-anchor="middle">{}</text>"#,
                encode_text(&moment.fault)
            );
        }
        let mut legend = String::new();
        for (index, (name, read)) in series.iter().enumerate() {
            // A second with no figure is a gap, and one between two gaps is a dot.
            let points = Vec::from_iter(
                self.timeline
                    .iter()
                    .map(|it| Some(format!("{:.1},{:.1}", x(it.second), y(read(it)?)))),
            );
            for run in points.split(Option::is_none).filter(|run| !run.is_empty()) {
                let run =
                    Vec::from_iter(run.iter().chain(run.last()).flatten().map(String::as_str));
                svg += &format!(r#"<polyline class="s{index}" points="{}"/>"#, run.join(" "));
            }
            legend += &format!("<span class=s{index}>{name}</span>");
        }
        format!(
            r#"<figure><figcaption>{title}{legend}</figcaption><svg viewBox="0 0 560 230" role="img">{svg}</svg></figure>"#
        )
    }
}

/// The least of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least `at_least`.
fn round_step(at_least: f64) -> f64 {
    let power = 10f64.powf(at_least.max(0.01).log10().floor());
    [1.0, 2.0, 5.0]
        .map(|it| it * power)
        .into_iter()
        .find(|step| *step >= at_least)
        .unwrap_or(10.0 * power)
}
