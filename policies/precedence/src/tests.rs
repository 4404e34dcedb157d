//! Every override on every set of quotas that can match one client, judged by Kafka's documented order.

use super::*;

const LIMIT: f64 = 5.0;

fn entity(user: &str, client: &str) -> Entity {
    let part = |text: &str| match text {
        "" => Part::Absent,
        "*" => Part::Default,
        name => Part::Named(name.to_owned()),
    };
    Entity { user: part(user), client: part(client) }
}

fn documented_order(user: &str, client: &str) -> [Entity; 8] {
    [(user, client), (user, "*"), (user, ""), ("*", client), ("*", "*"), ("*", ""), ("", client), ("", "*")]
        .map(|(user, client)| entity(user, client))
}

fn applying(quotas: &Quotas, user: &str, client: &str) -> Option<(Entity, f64)> {
    documented_order(user, client).into_iter().find_map(|it| quotas.0.get(&it).map(|&value| (it, value)))
}

/// Each of the eight is missing, below the limit or above it.
fn every_set() -> impl Iterator<Item = Quotas> {
    (0..3_u32.pow(8)).map(|number| {
        let quotas = (0..).zip(documented_order("u", "c")).filter_map(|(at, entity)| {
            let value = [None, Some(1.0), Some(9.0)][(number / 3_u32.pow(at) % 3) as usize]?;
            Some((entity, value + f64::from(at) / 10.0))
        });
        Quotas(quotas.collect())
    })
}

#[test]
fn an_override_binds_whom_it_names_and_nobody_else() {
    for before in every_set() {
        for target in documented_order("u", "c") {
            let mut after = before.clone();
            after.0.extend(before.beside_override(&target, LIMIT));
            after.0.insert(target.clone(), LIMIT);
            for (user, client) in [("u", "c"), ("u", "x"), ("y", "c"), ("y", "x")] {
                let old = applying(&before, user, client);
                let new = applying(&after, user, client).map(|(_, value)| value);
                let case = || format!("{target:?} on {before:?} gives {user}/{client} {new:?}");
                let (by, value) = old.clone().unwrap_or((entity("", ""), f64::INFINITY));

                let matches = documented_order(user, client).contains(&target);
                let has_own = (by.user.is_named() && target.user == Part::Default)
                    || (target.client == Part::Default && by < target && by.client.is_named())
                    || (target == entity("", "*") && by.user.is_named());
                if !matches || has_own {
                    assert_eq!(new, old.map(|(_, value)| value), "{}", case());
                    continue;
                }
                // Naming an entity raises its own quota, or the broader one that it had.
                let replaces = by >= target && (target.client.is_named() || !by.client.is_named());
                assert_eq!(new, Some(if replaces { LIMIT } else { value.min(LIMIT) }), "{}", case());
            }
        }
    }
}

#[test]
fn an_address_is_no_part_of_the_order() {
    assert_eq!(Entity::from_parts([("ip", None)]), None);
    assert_eq!(Entity::from_parts(entity("u", "*").parts()), Some(entity("u", "*")));
}
