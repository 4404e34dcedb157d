//! OffsetFetch version 8 for many groups at once. krafka's own message holds a single group.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use bytes::{Buf, BufMut};
use kastellan_model::{PartitionId, TopicName};
use krafka::__private::protocol::{
    ApiKey, Decode, KafkaString, TaggedFields, TryEncode, VersionedDecode, VersionedEncode,
};
use krafka::__private::util::varint::{decode_unsigned_varint, encode_unsigned_varint};
use krafka::Result;
use krafka::error::ErrorCode;

use crate::link::Request;

pub struct CommitsRequest(pub Vec<String>);

/// By group: the first error that it met, and its commits.
pub struct Commits(pub HashMap<String, (ErrorCode, BTreeMap<PartitionId, i64>)>);

impl Request for CommitsRequest {
    const KEY: ApiKey = ApiKey::OffsetFetch;
    const VERSIONS: RangeInclusive<i16> = 8..=8;
    type Response = Commits;
}

impl VersionedEncode for CommitsRequest {
    fn encode_versioned(&self, _: i16, buffer: &mut impl BufMut) -> Result<()> {
        const ALL_TOPICS: u8 = 0;
        const ALSO_UNSTABLE: u8 = 0;
        encode_unsigned_varint(self.0.len() as u32 + 1, buffer);
        for group in &self.0 {
            KafkaString::new(group).try_encode_compact(buffer)?;
            buffer.put_u8(ALL_TOPICS);
            TaggedFields::default().try_encode(buffer)?;
        }
        buffer.put_u8(ALSO_UNSTABLE);
        TaggedFields::default().try_encode(buffer)
    }
}

impl VersionedDecode for Commits {
    fn decode_versioned(_: i16, buffer: &mut impl Buf) -> Result<Self> {
        let _throttle_ms = i32::decode(buffer)?;
        let mut groups = HashMap::new();
        each(buffer, |buffer| {
            let group = text(buffer)?;
            let mut committed = BTreeMap::new();
            let mut failure = None;
            each(buffer, |buffer| {
                let topic: TopicName = text(buffer)?.into();
                each(buffer, |buffer| {
                    let (partition, offset) = (i32::decode(buffer)?, i64::decode(buffer)?);
                    let (_leader_epoch, _metadata) = (i32::decode(buffer)?, text(buffer)?);
                    match ErrorCode::from_i16(i16::decode(buffer)?) {
                        ErrorCode::None if offset >= 0 => {
                            committed.insert(PartitionId::new(topic.clone(), partition), offset);
                        }
                        ErrorCode::None | ErrorCode::UnknownTopicOrPartition => {}
                        code => failure = failure.or(Some(code)),
                    }
                    Ok(())
                })
            })?;
            let code = ErrorCode::from_i16(i16::decode(buffer)?);
            groups.insert(group, (failure.unwrap_or(code), committed));
            Ok(())
        })?;
        Ok(Self(groups))
    }
}

/// Reads a compact array of structures. A false length only runs into the end of the buffer.
fn each<B: Buf>(buffer: &mut B, mut item: impl FnMut(&mut B) -> Result<()>) -> Result<()> {
    for _ in 1..decode_unsigned_varint(buffer)? {
        item(buffer)?;
        TaggedFields::decode(buffer)?;
    }
    Ok(())
}

fn text(buffer: &mut impl Buf) -> Result<String> {
    Ok(KafkaString::decode_compact(buffer)?.0.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

        #[test]
        fn an_answer_that_is_cut_short_is_an_error(cut in 0..35_usize) {
            let mut whole = vec![0, 0, 0, 0, 2, 2, b'g', 2, 2, b't', 2, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 9];
            whole.extend([0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0]);
            let commits = Commits::decode_versioned(8, &mut &whole[..]).unwrap();
            prop_assert_eq!(commits.0["g"].1[&PartitionId::new("t", 3)], 9);
            prop_assert!(Commits::decode_versioned(8, &mut &whole[..cut]).is_err());
        }
    }
}
