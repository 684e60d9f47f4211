//! A table whose rows are renewed between scans, apart from those that the worker has written.

use std::{collections::HashMap, sync::Arc};

use leasekit_core::{
    dynamodb::decode,
    lease::Lease,
    store::{Outcome, Page, Row, Write, apply},
};

const COUNTER: u64 = 1_000_000;
const PAGE_ROWS: usize = 2_500;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Decoded,
    Bytes,
}

pub struct Table {
    form: Form,
    rows: Vec<String>,
    /// Whether each row names the worker.
    pub is_own: Vec<bool>,
    pub indexes: HashMap<String, usize>,
    /// Kept here, so that the worker's step does not pay for freeing them.
    decoded: Vec<Arc<[Lease]>>,
}

fn lease(row: &str) -> Lease {
    decode(&Row::from(row.to_owned())).ok().flatten().expect("every row is a lease")
}

impl Table {
    pub fn new(lines: &[&str], me: &str, form: Form) -> Table {
        let rows: Vec<String> = lines.iter().map(|line| line.replace("\"me\"", &format!("{me:?}"))).collect();
        let decoded: Vec<Arc<[Lease]>> =
            rows.chunks(PAGE_ROWS).map(|page| page.iter().map(|row| lease(row)).collect()).collect();
        let leases = || decoded.iter().flat_map(|page| page.iter());
        let is_own = leases().map(|lease| lease.holder() == Some(me)).collect();
        let indexes = leases().map(|lease| lease.key.clone()).zip(0..).collect();
        Table { form, rows, is_own, indexes, decoded }
    }

    pub fn write(&mut self, write: &Write) -> Row {
        let index = self.indexes[&write.key];
        let Ok(Outcome::Applied(Some(row))) = apply(Some(&self.rows[index].clone().into()), write) else {
            panic!("nobody competes for a row")
        };
        self.rows[index] = row.as_str().to_owned();
        row
    }

    /// Every page, after the even rows have had `even` renewals and the odd rows `odd`.
    pub fn scan(&mut self, even: u64, odd: u64) -> Vec<Page> {
        let counter = |index: usize| COUNTER + [even, odd][index % 2];
        let (count, initial) = (self.decoded.len(), format!("\"{COUNTER}\""));
        let page = |(number, leases): (usize, &mut Arc<[Lease]>)| {
            let next = (number + 1 < count).then(|| (number + 1).to_string());
            let indexes = (number * PAGE_ROWS..).take(leases.len());
            if self.form == Form::Decoded {
                for (index, decoded) in indexes.zip(Arc::get_mut(leases).expect("the last scan has been dropped")) {
                    match self.is_own[index] {
                        true => *decoded = lease(&self.rows[index]),
                        false => decoded.counter = counter(index),
                    }
                }
                return Page::Decoded { leases: leases.clone(), next };
            }
            let row = |index: usize| match self.is_own[index] {
                true => self.rows[index].clone(),
                false => self.rows[index].replacen(&initial, &format!("\"{}\"", counter(index)), 1),
            };
            let items = indexes.map(row).collect::<Vec<_>>().join(",");
            let last = next.map(|next| format!(r#","LastEvaluatedKey":{{"leaseKey":{{"S":"{next}"}}}}"#));
            Page::Dynamodb(format!(r#"{{"Items":[{items}]{}}}"#, last.unwrap_or_default()).into())
        };
        self.decoded.iter_mut().enumerate().map(page).collect()
    }
}
