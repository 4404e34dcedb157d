//! What a schema allows at one place in a value, across its references and alternatives.

use serde_json::Value;

/// Bounds the walk through a schema that refers to itself.
const MAX_BRANCHES: usize = 256;

pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(reference.strip_prefix('#')?)
}

pub struct Shape<'a> {
    root: &'a Value,
    branches: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    pub fn of(root: &'a Value) -> Self {
        Self::new(root, vec![root])
    }

    fn new(root: &'a Value, mut branches: Vec<&'a Value>) -> Self {
        let mut next = 0;
        while let Some(&branch) = branches.get(next).filter(|_| branches.len() < MAX_BRANCHES) {
            branches.extend(branch.get("$ref").and_then(Value::as_str).and_then(|it| resolve(root, it)));
            for keyword in ["anyOf", "oneOf", "allOf"] {
                branches.extend(branch.get(keyword).and_then(Value::as_array).into_iter().flatten());
            }
            next += 1;
        }
        Self { root, branches }
    }

    pub fn is_unknown(&self) -> bool {
        self.branches.is_empty()
    }

    pub fn member(&self, key: &str) -> Self {
        let member = |branch: &&'a Value| {
            let named = branch.get("properties").and_then(|properties| properties.get(key));
            named.or_else(|| branch.get("additionalProperties").filter(|it| it.is_object()))
        };
        let patterned =
            self.keyword("patternProperties").filter_map(Value::as_object).flat_map(|it| it.values());
        Self::new(self.root, self.branches.iter().filter_map(member).chain(patterned).collect())
    }

    pub fn item(&self) -> Self {
        Self::new(self.root, self.keyword("items").collect())
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.keyword("properties").filter_map(Value::as_object).flat_map(|it| it.keys().map(String::as_str))
    }

    pub fn types(&self) -> impl Iterator<Item = &'a str> {
        self.keyword("type").flat_map(listed).filter_map(Value::as_str)
    }

    pub fn allows(&self, kind: &str) -> bool {
        self.types().any(|allowed| allowed == kind)
    }

    /// The values that it names one by one.
    pub fn choices(&self) -> impl Iterator<Item = &'a Value> {
        self.branches.iter().flat_map(|branch| {
            branch.get("const").into_iter().chain(branch.get("enum").into_iter().flat_map(listed))
        })
    }

    /// The policy whose settings this table holds.
    pub fn continues_as(&self) -> Option<&'a str> {
        self.keyword(crate::handover::KEYWORD).find_map(|mark| mark["policy"].as_str())
    }

    fn keyword(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.branches.iter().filter_map(move |branch| branch.get(keyword))
    }
}

fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
