//! A hash table of numbers that stand for keys, which are kept elsewhere.

const EMPTY: u64 = 0;
const SLOTS_MIN: usize = 256;
/// Past this the table outgrows the processor's nearer caches.
const CACHED_SLOTS_MAX: usize = 1 << 15;

/// A slot has the high half of its key's hash, and then its number plus one. The hash's first bits
/// are its place, so growing reads and writes in order, and needs no key.
pub(super) struct Slots {
    slots: Vec<u64>,
    count: usize,
}

impl Slots {
    pub(super) fn new() -> Self {
        Self { slots: vec![EMPTY; SLOTS_MIN], count: 0 }
    }

    /// The number of the key with this hash for which `is_equal` holds. A new key is given the next
    /// number, counting from 0, and `true`.
    #[inline(always)]
    pub(super) fn find_or_add(
        &mut self,
        hash: u64,
        is_equal: impl Fn(usize) -> bool,
    ) -> (usize, bool) {
        let mut index = self.place(hash);
        while self.slots[index] != EMPTY {
            let slot = self.slots[index];
            let number = slot as u32 as usize - 1;
            if (slot ^ hash) >> 32 == 0 && is_equal(number) {
                return (number, false);
            }
            index = (index + 1) & (self.slots.len() - 1);
        }
        self.count += 1;
        self.slots[index] = hash >> 32 << 32 | self.count as u64;
        let slots_per_key = if self.slots.len() < CACHED_SLOTS_MAX { 4 } else { 2 };
        if self.count * slots_per_key > self.slots.len() {
            self.grow();
        }
        (self.count - 1, true)
    }

    /// Reads the slots of these hashes in a loop with no branch, so that their cache misses overlap.
    pub(super) fn warm(&self, hashes: &[u64]) {
        if self.is_large() {
            let slots = hashes.iter().map(|hash| self.slots[self.place(*hash)]);
            std::hint::black_box(slots.fold(0, |all, slot| all ^ slot));
        }
    }

    /// The number of the first key with this hash, which is nearly always the one sought.
    #[inline]
    pub(super) fn likely_number(&self, hash: u64) -> Option<usize> {
        let slots = self.slots[self.place(hash)..].iter();
        let slot =
            slots.take_while(|slot| **slot != EMPTY).find(|slot| (*slot ^ hash) >> 32 == 0)?;
        Some(*slot as u32 as usize - 1)
    }

    pub(super) fn is_large(&self) -> bool {
        self.slots.len() > CACHED_SLOTS_MAX
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    #[inline]
    fn place(&self, hash: u64) -> usize {
        (hash >> (64 - self.slots.len().trailing_zeros())) as usize
    }

    #[cold]
    fn grow(&mut self) {
        let doubled = vec![EMPTY; self.slots.len() * 2];
        for slot in std::mem::replace(&mut self.slots, doubled) {
            if slot != EMPTY {
                let mut index = self.place(slot);
                while self.slots[index] != EMPTY {
                    index = (index + 1) & (self.slots.len() - 1);
                }
                self.slots[index] = slot;
            }
        }
    }
}
