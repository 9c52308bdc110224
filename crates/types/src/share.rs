//! Which worker of a cluster reads which rows.

/// One worker's part of every table that a stage scans. Without one, a scan reads everything.
#[derive(Debug, Clone)]
pub struct Share {
    pub worker: u64,
    /// The ids of all who have a part, `worker` among them.
    pub workers: Vec<u64>,
}

impl Share {
    /// Exactly one worker owns each unit. By rendezvous hashing, a worker that joins or leaves moves
    /// only its own units, so the others' caches stay warm.
    pub fn owns(&self, unit: u64) -> bool {
        let owner = self.workers.iter().max_by_key(|worker| mix(mix(unit) ^ **worker));
        owner == Some(&self.worker)
    }
}

/// The finaliser of SplitMix64. It is one-to-one, so two workers never tie.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(workers: &[u64], unit: u64) -> u64 {
        let owns = |worker: &&u64| Share { worker: **worker, workers: workers.to_vec() }.owns(unit);
        let owners: Vec<_> = workers.iter().filter(owns).collect();
        assert_eq!(owners.len(), 1);
        *owners[0]
    }

    #[test]
    fn a_new_worker_takes_a_fair_part_and_nothing_else_moves() {
        let moved = (0..4000).filter(|unit| {
            let (before, after) = (owner(&[1, 2, 3], *unit), owner(&[1, 2, 3, 4], *unit));
            assert!(after == before || after == 4);
            after == 4
        });
        assert!((900..1100).contains(&moved.count()));
    }
}
