//! Metrics in the text format that Prometheus scrapes.

use std::fmt::Write;

use super::{Metric, Snapshot, metrics::histogram_of};
use crate::base::{InvalidSetting, text::excerpt};

impl Snapshot {
    /// The metrics in the text format that Prometheus scrapes.
    pub fn prometheus(&self) -> String {
        self.prometheus_with(&[])
    }

    /// The same with these labels on every line.
    ///
    /// # Panics
    ///
    /// If a label's name is refused by [`prometheus`], which returns an error instead and also takes several workers.
    pub fn prometheus_with(&self, labels: &[(&str, &str)]) -> String {
        prometheus(&[(self, labels)]).unwrap_or_else(|error| panic!("{error}"))
    }
}

/// Names and values.
type Labels<'a> = &'a [(&'a str, &'a str)];

/// One text for the workers of a process, each with the labels that tell it apart. Texts cannot be joined, because
/// Prometheus wants the lines of one metric together.
///
/// # Errors
///
/// If two workers have the same labels, or Prometheus would refuse a label's name.
pub fn prometheus(workers: &[(&Snapshot, Labels<'_>)]) -> Result<String, InvalidSetting> {
    let mut text = PrometheusText::default();
    for (snapshot, labels) in workers {
        text.add(snapshot.metrics().iter().map(|metric| metric.value).collect(), labels)?;
    }
    Ok(text.render())
}

/// [`prometheus`] for a host that has only the metrics' values.
#[derive(Debug, Default)]
pub struct PrometheusText(Vec<Series>);

#[derive(Debug)]
struct Series {
    /// Each is `name="value"`.
    labels: Vec<String>,
    values: Vec<Option<f64>>,
}

impl PrometheusText {
    /// Adds one worker's values, in the order of [`Snapshot::metrics`].
    pub fn add(&mut self, values: Vec<Option<f64>>, labels: Labels<'_>) -> Result<(), InvalidSetting> {
        let labels = write_labels(labels)?;
        let is_same = |it: &Series| it.labels.len() == labels.len() && it.labels.iter().all(|it| labels.contains(it));
        if self.0.iter().any(is_same) {
            return Err(InvalidSetting("two workers have the same labels; give each its own, such as a fleet".into()));
        }
        self.0.push(Series { labels, values });
        Ok(())
    }

    /// The text.
    pub fn render(&self) -> String {
        let (mut text, mut former) = (String::new(), "");
        for (index, Metric { name, help, is_counter, kind, .. }) in
            Snapshot::default().metrics().into_iter().enumerate()
        {
            for Series { labels, values } in &self.0 {
                let Some(Some(value)) = values.get(index) else { continue };
                let (family, sort, own_label) = match histogram_of(name) {
                    Some(family) => (family, "histogram", "le"),
                    None => (name, if is_counter { "counter" } else { "gauge" }, "kind"),
                };
                if std::mem::replace(&mut former, family) != family {
                    _ = writeln!(text, "# HELP {family} {help}\n# TYPE {family} {sort}");
                }
                let mut all = labels.clone();
                all.extend(kind.map(|kind| label(own_label, kind)));
                let labels = if all.is_empty() { String::new() } else { format!("{{{}}}", all.join(",")) };
                _ = writeln!(text, "{name}{labels} {value}");
            }
        }
        text
    }
}

fn write_labels(labels: Labels<'_>) -> Result<Vec<String>, InvalidSetting> {
    let (mut names, mut written) = (Vec::new(), Vec::new());
    for (given, value) in labels {
        let name = given.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let fault = match name.as_bytes() {
            b"kind" | b"le" => Some("is one of leasekit's own"),
            [] | [b'0'..=b'9', ..] | [b'_', b'_', ..] => Some("must start with a letter from a to z"),
            _ => names.contains(&name).then_some("comes twice, since every sign in a name counts as an underscore"),
        };
        if let Some(fault) = fault {
            return Err(InvalidSetting(format!("the label {:?} {fault}; rename it", excerpt(given))));
        }
        // To Prometheus an empty label is none.
        written.extend((!value.is_empty()).then(|| label(&name, value)));
        names.push(name);
    }
    Ok(written)
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n"))
}
