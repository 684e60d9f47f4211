//! What every module needs whose host waits for a store to open.

use crate::{
    Millis,
    store::{self, Reopening, StoreError},
};

module! {
    /// Waiting for a store that is away.
    Away;

    kinds {}

    functions {
        reopening(error: StoreError, failures: u32, left_ms: Option<f64>) -> Option<Reopening> =
            error.reopening(failures, left_ms.map(|ms| ms as u64));
        openingLimit() -> (Millis, StoreError, Millis) = (store::LEAST_OPENING_MS, StoreError::late(), store::FIRST_OPENING_MS);
    }
}
