//! What a leader tells observers: its value and the addresses of its services.

use super::settings::check_name;
use crate::base::{
    Id,
    json::{self, RawObject},
    limits::MAX_CURSOR_BYTES,
};

/// Calls coalesce: a write carries the whole announcement, and answers every call that came before it left.
#[derive(Default)]
pub(super) struct Announcement {
    pub value: String,
    services: Vec<(String, String)>,
    calls: Vec<Id>,
    /// How many of the calls the latest write carries.
    sent: usize,
}

impl Announcement {
    /// Or why it is refused.
    pub fn new(value: String, services: &[(String, String)]) -> Result<Announcement, String> {
        let mut announcement = Announcement { value, ..Announcement::default() };
        for (service, address) in services {
            announcement.change(Some(service.clone()), address.clone())?;
        }
        Ok(announcement)
    }

    /// Makes the next write carry it. Nobody waits for the call 0.
    pub fn publish(&mut self, call: Id) {
        self.calls.push(call);
    }

    pub fn is_unpublished(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Takes in a change, or says why it is refused.
    pub fn change(&mut self, service: Option<String>, text: String) -> Result<(), String> {
        let others = self.services.iter().filter(|(name, _)| Some(name) != service.as_ref());
        let size = others.map(|(name, address)| name.len() + address.len()).sum::<usize>()
            + service.as_ref().map_or(0, |name| name.len() + self.value.len())
            + text.len();
        if size > MAX_CURSOR_BYTES {
            return Err(format!("the value and the services would have {size} bytes; keep them to {MAX_CURSOR_BYTES}"));
        }
        match service {
            None => self.value = text,
            Some(service) => {
                check_name("service's name", &service).map_err(|error| error.0)?;
                self.services.retain(|(name, _)| *name != service);
                self.services.push((service, text));
            }
        }
        Ok(())
    }

    /// Notes that a write leaves with the announcement as it is now. Returns the services as a JSON object.
    pub fn send(&mut self) -> String {
        self.sent = self.calls.len();
        let mut json = String::from("{");
        for (name, address) in &self.services {
            json::push_name(&mut json, name);
            json::push_string(&mut json, address);
        }
        json + "}"
    }

    /// The calls that the latest write has satisfied.
    pub fn acknowledge(&mut self) -> Vec<Id> {
        self.calls.drain(..std::mem::take(&mut self.sent)).collect()
    }

    /// Every call that still waits.
    pub fn abandon(&mut self) -> Vec<Id> {
        self.sent = 0;
        std::mem::take(&mut self.calls)
    }
}

/// The text that a piece of JSON spells, if it is a string.
pub(super) fn string(json: &str) -> Option<String> {
    serde_json::from_str(json).ok()
}

/// Reads what [`Announcement::send`] wrote. Anything else counts as no services.
pub(super) fn read_services(json: &str) -> Vec<(String, String)> {
    let services = RawObject::parse(json).unwrap_or_default();
    services.iter().filter_map(|(name, address)| Some((name.to_owned(), string(address)?))).collect()
}
