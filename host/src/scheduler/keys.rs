//! One key or many, as an argument.

/// One key, or a list of up to 100,000.
pub trait Keys {
    /// The list.
    fn into_keys(self) -> Vec<String>;
}

impl Keys for &str {
    fn into_keys(self) -> Vec<String> {
        vec![self.into()]
    }
}

impl Keys for String {
    fn into_keys(self) -> Vec<String> {
        vec![self]
    }
}

impl Keys for &String {
    fn into_keys(self) -> Vec<String> {
        vec![self.clone()]
    }
}

impl<T: AsRef<str>> Keys for &[T] {
    fn into_keys(self) -> Vec<String> {
        self.iter().map(|key| key.as_ref().into()).collect()
    }
}

impl<T: AsRef<str>> Keys for &Vec<T> {
    fn into_keys(self) -> Vec<String> {
        self.as_slice().into_keys()
    }
}

impl<T: Into<String>> Keys for Vec<T> {
    fn into_keys(self) -> Vec<String> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<String>, const N: usize> Keys for [T; N] {
    fn into_keys(self) -> Vec<String> {
        self.map(Into::into).into()
    }
}
