//! A stretch of one series at one resolution, and its stored form.

use super::Rollup;

/// Few enough that rewriting the open block at every sample is cheap.
pub(super) const BLOCK_POINTS: usize = 120;
const FORMAT: u8 = 1;
const HEADER_BYTES: usize = 10;

#[derive(Clone, Debug)]
pub(super) struct Block {
    pub start_ms: i64,
    pub step_ms: i64,
    /// NaN where there is no sample.
    pub values: Vec<f32>,
    pub measured: bool,
    /// Of the samples in the last point.
    sum: f64,
    weight: f64,
}

impl Block {
    pub fn new(at_ms: i64, step_ms: i64) -> Self {
        let start_ms = at_ms - at_ms.rem_euclid(step_ms);
        Self { start_ms, step_ms, values: Vec::new(), measured: true, sum: 0.0, weight: 0.0 }
    }

    pub fn end_ms(&self) -> i64 {
        self.start_ms + self.step_ms * self.values.len() as i64
    }

    /// Whether a sample at this time belongs in the block's last point or a later one.
    pub fn takes(&self, at_ms: i64, step_ms: i64) -> bool {
        let first_open_ms = (self.end_ms() - self.step_ms).max(self.start_ms);
        step_ms == self.step_ms
            && (first_open_ms..self.start_ms + step_ms * BLOCK_POINTS as i64).contains(&at_ms)
    }

    /// The block must [take](Self::takes) the sample.
    pub fn add(&mut self, at_ms: i64, value: f64, weight: f64, rollup: Rollup) {
        let at = ((at_ms - self.start_ms) / self.step_ms) as usize;
        if at >= self.values.len() {
            self.values.resize(at + 1, f32::NAN);
            (self.sum, self.weight) = (0.0, 0.0);
        }
        match rollup {
            Rollup::Mean => (self.sum, self.weight) = (self.sum + value * weight, self.weight + weight),
            Rollup::Sum => (self.sum, self.weight) = (self.sum + value, 1.0),
        }
        self.values[at] = (self.sum / self.weight) as f32;
    }

    /// Bytes of equal rank are put together, since neighbouring values share their high ones.
    pub fn encode(&self) -> Vec<u8> {
        let planes: Vec<u8> =
            (0..4).flat_map(|rank| self.values.iter().map(move |value| value.to_le_bytes()[rank])).collect();
        let mut data = vec![FORMAT, self.measured.into()];
        data.extend(self.step_ms.to_le_bytes());
        data.extend(lz4_flex::block::compress(&planes));
        data
    }

    /// `None` if the data is damaged or of a later format.
    pub fn decode(start_ms: i64, data: &[u8]) -> Option<Self> {
        let (&[FORMAT, measured, ref step @ ..], body) = data.split_first_chunk::<HEADER_BYTES>()? else {
            return None;
        };
        let step_ms = i64::from_le_bytes(*step);
        start_ms.checked_add(step_ms.checked_mul(BLOCK_POINTS as i64)?).filter(|_| step_ms > 0)?;
        let mut planes = [0; BLOCK_POINTS * 4];
        let points = lz4_flex::block::decompress_into(body, &mut planes).ok()? / 4;
        let value = |at| f32::from_le_bytes([0, 1, 2, 3].map(|rank| planes[rank * points + at]));
        Some(Self {
            start_ms,
            step_ms,
            values: (0..points).map(value).collect(),
            measured: measured != 0,
            sum: 0.0,
            weight: 0.0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_comes_back_from_its_stored_form_with_its_gaps() {
        let mut block = Block::new(61_000, 60_000);
        block.add(61_000, 10.0, 1.0, Rollup::Mean);
        block.add(90_000, 50.0, 3.0, Rollup::Mean);
        block.add(185_000, 7.5, 1.0, Rollup::Mean);
        let back = Block::decode(block.start_ms, &block.encode()).unwrap();
        assert_eq!(format!("{:?}", back.values), "[40.0, NaN, 7.5]");
        assert_eq!((back.start_ms, back.end_ms()), (60_000, 240_000));
    }

    #[test]
    fn damaged_data_is_no_block() {
        let zero_step = [FORMAT, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        for data in [&[][..], &[9; 40], &zero_step, &[FORMAT, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff]] {
            assert!(Block::decode(0, data).is_none());
        }
    }

    #[test]
    fn a_fuzzed_block_is_refused_or_can_be_continued() {
        let mut block = Block::new(0, 60_000);
        (0..50).for_each(|at| block.add(at * 120_000, (at % 7) as f64, 1.0, Rollup::Mean));
        kastellan_fuzz::bytes(&[block.encode()], |data| {
            let Some(mut block) = Block::decode(0, data) else { return };
            if block.takes(block.end_ms(), block.step_ms) {
                block.add(block.end_ms(), 1.0, 1.0, Rollup::Sum);
            }
            assert_eq!(Block::decode(0, &block.encode()).unwrap().end_ms(), block.end_ms());
        });
    }
}
