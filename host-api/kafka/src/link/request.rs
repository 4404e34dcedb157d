//! Pairs each request with its key, its response and the versions that Kastellan speaks.

use std::ops::RangeInclusive;

use krafka::__private::protocol::{self as wire, ApiKey, VersionedDecode, VersionedEncode};

pub trait Request: VersionedEncode + Sync {
    const KEY: ApiKey;
    const VERSIONS: RangeInclusive<i16>;
    type Response: VersionedDecode;
}

/// A request that is missing here is taken to change the cluster.
pub fn only_reads(key: ApiKey) -> bool {
    use ApiKey::*;
    matches!(
        key,
        ApiVersions
            | ConsumerGroupDescribe
            | DescribeClientQuotas
            | DescribeCluster
            | DescribeConfigs
            | DescribeGroups
            | DescribeLogDirs
            | DescribeQuorum
            | DescribeShareGroupOffsets
            | DescribeTopicPartitions
            | Fetch
            | FindCoordinator
            | ListGroups
            | ListOffsets
            | ListPartitionReassignments
            | Metadata
            | OffsetFetch
            | ShareGroupDescribe
            | StreamsGroupDescribe
    )
}

macro_rules! requests {
    ($($key:ident $versions:expr, $request:ident -> $response:ident;)*) => {$(
        impl Request for wire::$request {
            const KEY: ApiKey = ApiKey::$key;
            const VERSIONS: RangeInclusive<i16> = $versions;
            type Response = wire::$response;
        }
    )*};
}

requests! {
    AlterClientQuotas 0..=1, AlterClientQuotasRequest -> AlterClientQuotasResponse;
    AlterPartitionReassignments 0..=1, AlterPartitionReassignmentsRequest -> AlterPartitionReassignmentsResponse;
    AlterReplicaLogDirs 1..=2, AlterReplicaLogDirsRequest -> AlterReplicaLogDirsResponse;
    ConsumerGroupDescribe 0..=1, ConsumerGroupDescribeRequest -> ConsumerGroupDescribeResponse;
    CreateTopics 4..=7, CreateTopicsRequest -> CreateTopicsResponse;
    DeleteRecords 0..=2, DeleteRecordsRequest -> DeleteRecordsResponse;
    DeleteTopics 1..=5, DeleteTopicsRequest -> DeleteTopicsResponse;
    DescribeClientQuotas 0..=1, DescribeClientQuotasRequest -> DescribeClientQuotasResponse;
    DescribeCluster 0..=2, DescribeClusterRequest -> DescribeClusterResponse;
    DescribeConfigs 1..=4, DescribeConfigsRequest -> DescribeConfigsResponse;
    DescribeGroups 1..=5, DescribeGroupsRequest -> DescribeGroupsResponse;
    DescribeLogDirs 1..=5, DescribeLogDirsRequest -> DescribeLogDirsResponse;
    DescribeQuorum 0..=2, DescribeQuorumRequest -> DescribeQuorumResponse;
    DescribeShareGroupOffsets 0..=1, DescribeShareGroupOffsetsRequest -> DescribeShareGroupOffsetsResponse;
    DescribeTopicPartitions 0..=0, DescribeTopicPartitionsRequest -> DescribeTopicPartitionsResponse;
    ElectLeaders 1..=2, ElectLeadersRequest -> ElectLeadersResponse;
    // Earlier versions are refused batches in zstd, and later ones may be sent on to a follower.
    Fetch 10..=10, FetchRequest -> FetchResponse;
    IncrementalAlterConfigs 0..=1, IncrementalAlterConfigsRequest -> IncrementalAlterConfigsResponse;
    ListGroups 4..=5, ListGroupsRequest -> ListGroupsResponse;
    ListOffsets 5..=7, ListOffsetsRequest -> ListOffsetsResponse;
    ListPartitionReassignments 0..=0, ListPartitionReassignmentsRequest -> ListPartitionReassignmentsResponse;
    // Before version 4, asking about a topic can create it.
    Metadata 7..=12, MetadataRequest -> MetadataResponse;
    ShareGroupDescribe 1..=1, ShareGroupDescribeRequest -> ShareGroupDescribeResponse;
    StreamsGroupDescribe 0..=0, StreamsGroupDescribeRequest -> StreamsGroupDescribeResponse;
    UpdateFeatures 0..=2, UpdateFeaturesRequest -> UpdateFeaturesResponse;
}
