//! The text is one that Prometheus takes.

use leasekit_core::worker::{Snapshot, prometheus};

#[test]
fn several_workers_share_one_heading_for_each_metric() {
    let (idle, mut busy) = (Snapshot::default(), Snapshot::default());
    (busy.held, busy.lag_ms) = (3, Some(1500));
    let text = prometheus(&[(&idle, &[("my-fleet", "a\"\n")]), (&busy, &[("my-fleet", "b")])]).unwrap();
    assert!(
        text.contains("gauge\nleasekit_leases_held{my_fleet=\"a\\\"\\n\"} 0\nleasekit_leases_held{my_fleet=\"b\"} 3\n")
    );
    assert!(text.contains("# TYPE leasekit_lag_seconds gauge\nleasekit_lag_seconds{my_fleet=\"b\"} 1.5\n#"));
    let (mut headed, mut seen) = (Vec::new(), Vec::new());
    for line in text.lines().filter(|line| !line.starts_with("# HELP")) {
        if let Some(heading) = line.strip_prefix("# TYPE ") {
            let name = heading.split(' ').next().unwrap();
            assert!(!headed.contains(&name), "{name} has two headings");
            headed.push(name);
        } else {
            let series = line.rsplit_once(' ').unwrap().0;
            let part = series.split('{').next().and_then(|name| name.strip_prefix(headed.last()?));
            assert!(matches!(part, Some("" | "_bucket" | "_sum" | "_count")) && !seen.contains(&series), "{line}");
            seen.push(series);
        }
    }
}

#[test]
fn a_name_that_prometheus_would_refuse_is_refused() {
    let snapshot = Snapshot::default();
    for name in ["kind", "le", "1x", "", "__name__", "флот", "a.b"] {
        let error = prometheus(&[(&snapshot, &[("a_b", "x"), (name, "y")])]).unwrap_err().to_string();
        assert!(error.contains(&format!("{name:?}")) && error.contains("rename it"), "{error}");
    }
}

#[test]
fn workers_that_the_labels_do_not_tell_apart_are_refused() {
    let (it, a, b) = (&Snapshot::default(), ("a", "1"), ("b", "2"));
    assert!(prometheus(&[(it, &[]), (it, &[])]).is_err());
    assert!(prometheus(&[(it, &[a, b]), (it, &[b, a])]).is_err());
    assert!(prometheus(&[(it, &[a]), (it, &[a, ("b", "")])]).is_err());
    assert!(prometheus(&[(it, &[a]), (it, &[a, b])]).is_ok());
}
