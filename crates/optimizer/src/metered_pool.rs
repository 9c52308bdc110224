//! One statement's use of the memory that all of them share.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

#[derive(Debug)]
pub struct MeteredPool {
    shared: Arc<dyn MemoryPool>,
    held_bytes: AtomicUsize,
    peak_bytes: AtomicUsize,
}

impl MeteredPool {
    pub fn new(shared: Arc<dyn MemoryPool>) -> Self {
        Self { shared, held_bytes: AtomicUsize::new(0), peak_bytes: AtomicUsize::new(0) }
    }

    /// The most that it has held at one time.
    pub fn peak_bytes(&self) -> usize {
        self.peak_bytes.load(Relaxed)
    }

    fn count(&self, bytes: usize) {
        self.peak_bytes.fetch_max(self.held_bytes.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

impl MemoryPool for MeteredPool {
    fn name(&self) -> &str {
        self.shared.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.shared.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.shared.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.shared.grow(reservation, bytes);
        self.count(bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.shared.shrink(reservation, bytes);
        self.held_bytes.fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.shared.try_grow(reservation, bytes).inspect(|()| self.count(bytes))
    }

    fn reserved(&self) -> usize {
        self.shared.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.shared.memory_limit()
    }
}

impl fmt::Display for MeteredPool {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.shared, out)
    }
}
