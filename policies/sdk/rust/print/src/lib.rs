//! The standard library's printing macros, written to the run's log. On `wasm32-unknown-unknown`, its own drop
//! their text.
//!
//! `#[macro_use] extern crate kastellan_print;` replaces them in every module of a policy. They are not in the SDK's
//! own crate, where they would make `println!` ambiguous after `use kastellan_sdk::*`.

use std::fmt::Arguments;

#[doc(hidden)]
pub use kastellan_sdk::run::Level;

#[doc(hidden)]
pub fn log_lines(level: Level, text: Arguments<'_>) {
    text.to_string().lines().for_each(|line| kastellan_sdk::run::log(level, line));
}

/// Logs each line of the text.
#[macro_export]
macro_rules! println {
    () => { () };
    ($($text:tt)+) => { $crate::log_lines($crate::Level::Info, ::std::format_args!($($text)+)) };
}

/// Logs each line of the text as a warning.
#[macro_export]
macro_rules! eprintln {
    () => { () };
    ($($text:tt)+) => { $crate::log_lines($crate::Level::Warn, ::std::format_args!($($text)+)) };
}

/// The same as [`println!`]: the log has only whole lines.
#[macro_export]
macro_rules! print {
    ($($text:tt)+) => { $crate::log_lines($crate::Level::Info, ::std::format_args!($($text)+)) };
}

/// The same as [`eprintln!`].
#[macro_export]
macro_rules! eprint {
    ($($text:tt)+) => { $crate::log_lines($crate::Level::Warn, ::std::format_args!($($text)+)) };
}

/// Logs an expression and its value as a warning, and returns the value.
#[macro_export]
macro_rules! dbg {
    () => { $crate::eprintln!("[{}:{}]", ::std::file!(), ::std::line!()) };
    ($value:expr $(,)?) => {
        match $value {
            value => {
                $crate::eprintln!("[{}:{}] {} = {:?}", ::std::file!(), ::std::line!(), ::std::stringify!($value), &value);
                value
            }
        }
    };
    ($($value:expr),+ $(,)?) => { ($($crate::dbg!($value)),+,) };
}
