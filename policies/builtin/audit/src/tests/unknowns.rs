//! What the audit could not check.

use super::*;

/// The findings that stay open, as `code/subject`.
fn kept(cluster: &Cluster, settings: Value) -> Vec<String> {
    let any = |part: Option<String>| part.unwrap_or_else(|| "*".to_owned());
    let unchecked = report(cluster, settings).unwrap().gaps.unchecked();
    unchecked.into_iter().map(|it| format!("{}/{}", any(it.code), any(it.subject))).collect()
}

#[test]
fn each_failed_read_keeps_the_findings_that_depend_on_it_and_no_others() {
    let after = |fault: &dyn Fn(&mut Cluster)| {
        let mut cluster = cluster([sound("a"), sound("b")]);
        fault(&mut cluster);
        kept(&cluster, json!({}))
            .into_iter()
            .filter(|it| !it.ends_with("/others"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!(after(&|_| {}), "");
    assert_eq!(after(&|it| it.controller = Ok(None)), "*/*");
    assert_eq!(after(&|it| it.controller = failed(Code::Unsupported)), "");
    assert_eq!(
        after(&|it| it.controller = failed(Code::Cluster)),
        "no-controller/*, frequent-controller-changes/*"
    );
    assert_eq!(after(&|it| it.disks = failed(Code::Cluster)), "failed-log-dir/*, hidden-topics/*");
    assert_eq!(after(&|it| hide(it, "secret", 1)), "*/topic secret");
    assert_eq!(
        after(&|it| drop(it.broker_configs.insert(Some(2), failed(Code::Unreachable)))),
        "leftover-throttle/broker 2, stale-cordon/broker 2"
    );
    assert_eq!(
        after(&|it| it.topic_configs[1] = failed(Code::Cluster)),
        "under-min-isr/topic b, low-min-isr/topic b, no-isr-slack/topic b, unclean-election/topic b, \
         leftover-throttle/topic b"
    );
    assert_eq!(
        after(&|it| it.last_hour = None),
        "frequent-elections/*, frequent-controller-changes/*, frequent-isr-shrinks/*"
    );
    assert_eq!(after(&|it| it.brokers[0].rack = None), "rack-violation/topic a, rack-violation/topic b");
}

#[test]
fn a_move_postpones_the_verdict_on_a_throttle_unless_that_code_is_ignored() {
    let mut cluster = cluster([moving("a")]);
    set(cluster.broker_configs.get_mut(&Some(1)).unwrap(), THROTTLED_RATES[0], "1000", "broker");
    assert_eq!(kept(&cluster, json!({})), ["leftover-throttle/broker 1"]);
    assert_eq!(kept(&cluster, json!({"ignore": ["leftover-throttle"]})), [""; 0]);
}

#[test]
fn hidden_topics_and_the_controllers_unclean_setting_are_named() {
    let mut cluster = cluster([sound("a")]);
    hide(&mut cluster, "secret", 1);
    assert_eq!(found(&cluster), ["Warning hidden-topics cluster"]);
    let not_checked = |cluster: &Cluster| report(cluster, json!({})).unwrap().not_checked;
    set(&mut cluster.topic_configs[0], UNCLEAN_ELECTION, "false", "static");
    assert!(not_checked(&cluster)[0].starts_with("the controllers' own unclean.leader.election.enable"));
    set(&mut cluster.topic_configs[0], UNCLEAN_ELECTION, "false", "cluster");
    assert_eq!(not_checked(&cluster), ["topic secret: ACLs hide it"]);
}
