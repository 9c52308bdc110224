//! Tests that run the real `nerite` binary. They form one program, because each test program
//! would link the whole engine again.

mod cancellation;
mod cluster;
mod durability;
mod protocol;
mod raw_client;
mod serve;
mod shell;
mod sql_files;
mod support;
mod table_listings;
