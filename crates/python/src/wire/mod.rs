//! Messages between the server and a worker.
//!
//! A message is a length and then buffers, each a length and its bytes padded to a multiple of 8.
//! Lengths are little-endian `u64`s. A column is a few buffers in Arrow's layout ([`encode`]).
//!
//! A request starts with Doris's 30-byte header. In our version 2, `place_id` names a whole table
//! of states, and every operation covers many of them:
//!
//! | Operation | `row_start..row_end` | Buffers | Reply |
//! |---|---|---|---|
//! | CREATE, RESET | states | | mean bytes per state |
//! | ACCUMULATE | rows | places, arguments | mean bytes per state |
//! | MERGE | rows | places, pickles | mean bytes per state |
//! | SERIALIZE | states, which it uses up | | pickles |
//! | FINALIZE | states, which it uses up | | results |
//! | DESTROY | states; later ones move down | | none is sent |
//! | BEGIN (a statement) | | its time zone, if an argument has one | empty |
//! | CALL (a scalar function) | rows | see `scalar` | results, and the rows that failed |
//! | END (a statement) | | | none is sent |
//! | WINDOW | rows | see `window` | results |
//! | EXPAND (a table function) | rows | see `table` | its first output rows |
//! | RESUME | | | its next output rows |
//! | PING | | | empty |
//! | INSPECT | | | the symbol, which CREATE may have left out |
//!
//! `places` gives each row's state as a `u32`; with `is_single_place` it gives one for all rows.
//! A reply starts with a status: 0, or 1 followed by a message for the user.

mod decode;
mod encode;
mod text;

use std::io::{self, Read, Write};
use std::ops::Range;

use arrow::error::ArrowError;

const VERSION: u32 = 2;
const LENGTH_BYTES: usize = size_of::<u64>();
const REPLY_BYTES_MAX: u64 = i32::MAX as u64;
/// Memory beyond this is taken only as the bytes arrive, whatever length a reply claims.
const REPLY_BYTES_TRUSTED: u64 = 16 << 20;
const FAILURE_BYTES_MAX: usize = 32 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Create = 0,
    Accumulate = 1,
    Serialize = 2,
    Merge = 3,
    Finalize = 4,
    Reset = 5,
    Destroy = 6,
    Begin = 16,
    Call = 17,
    End = 18,
    Window = 19,
    Expand = 20,
    Resume = 21,
    Inspect = 22,
    Ping = 23,
}

pub(crate) struct Message {
    bytes: Vec<u8>,
    /// How many rows it hands to the user's code.
    pub(crate) input_rows: usize,
}

impl Message {
    pub(crate) fn new() -> Self {
        Self { bytes: vec![0; LENGTH_BYTES], input_rows: 0 }
    }

    pub(crate) fn request(
        operation: Operation,
        place_id: i64,
        rows: Range<usize>,
        is_single_place: bool,
    ) -> Self {
        let mut message = Self::new();
        if matches!(
            operation,
            Operation::Accumulate | Operation::Call | Operation::Window | Operation::Expand
        ) {
            message.input_rows = rows.len();
        }
        message.push_with(|header| {
            header.extend(VERSION.to_le_bytes());
            header.extend([operation as u8, is_single_place.into()]);
            for field in [place_id, rows.start as i64, rows.end as i64] {
                header.extend(field.to_le_bytes());
            }
        });
        message
    }

    pub(crate) fn push(&mut self, buffer: &[u8]) {
        self.push_with(|bytes| bytes.extend_from_slice(buffer));
    }

    /// Adds the buffer that `append` writes.
    fn push_with(&mut self, append: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.bytes.extend([0; LENGTH_BYTES]);
        append(&mut self.bytes);
        self.set_length_at(start);
        self.bytes.resize(self.bytes.len().next_multiple_of(LENGTH_BYTES), 0);
    }

    fn set_length_at(&mut self, start: usize) {
        let (length, content) = self.bytes[start..].split_at_mut(LENGTH_BYTES);
        length.copy_from_slice(&(content.len() as u64).to_le_bytes());
    }

    pub(crate) fn write_to(mut self, socket: &mut impl Write) -> io::Result<()> {
        self.set_length_at(0);
        socket.write_all(&self.bytes)
    }
}

/// A reply that our worker program would never send.
#[derive(Debug)]
pub(crate) struct Malformed(pub(crate) String);

impl From<&str> for Malformed {
    fn from(cause: &str) -> Self {
        Self(cause.to_owned())
    }
}

impl From<ArrowError> for Malformed {
    fn from(cause: ArrowError) -> Self {
        Self(cause.to_string())
    }
}

pub(crate) struct Reply<'a> {
    unread: &'a [u8],
}

/// A reply as it came off the socket.
pub(crate) struct Received(Vec<u8>);

impl Received {
    pub(crate) fn read_from(socket: &mut impl Read) -> io::Result<Self> {
        let mut length = [0; LENGTH_BYTES];
        socket.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        if length > REPLY_BYTES_MAX {
            let cause = format!("{length} bytes for one batch, when the limit is 2 GiB");
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        let mut bytes = Vec::with_capacity(length.min(REPLY_BYTES_TRUSTED) as usize);
        if socket.take(length).read_to_end(&mut bytes)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self(bytes))
    }

    /// What `read` makes of a success, or the message of a failure.
    pub(crate) fn outcome<T>(
        &self,
        read: impl FnOnce(&mut Reply) -> Result<T, Malformed>,
    ) -> Result<Result<T, String>, Malformed> {
        let mut reply = Reply { unread: &self.0 };
        let outcome = match reply.buffer()? {
            [0] => Ok(read(&mut reply)?),
            [1] => {
                let message = reply.buffer()?;
                let message = message.get(..FAILURE_BYTES_MAX).unwrap_or(message);
                Err(String::from_utf8_lossy(message).into_owned())
            }
            _ => return Err("an unknown status".into()),
        };
        if reply.unread.is_empty() { Ok(outcome) } else { Err("too many buffers".into()) }
    }
}

impl<'a> Reply<'a> {
    pub(crate) fn buffer(&mut self) -> Result<&'a [u8], Malformed> {
        let (length, rest) = self.unread.split_first_chunk().ok_or("too few buffers")?;
        let length = usize::try_from(u64::from_le_bytes(*length)).unwrap_or(usize::MAX);
        let buffer = rest.get(..length).ok_or("a buffer is cut short")?;
        self.unread = rest.get(length.next_multiple_of(LENGTH_BYTES)..).ok_or("no padding")?;
        Ok(buffer)
    }

    pub(crate) fn number(&mut self) -> Result<u64, Malformed> {
        Ok(u64::from_le_bytes(self.buffer()?.try_into().map_err(|_| "a bad number")?))
    }
}
