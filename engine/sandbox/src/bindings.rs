//! The host's side of `wit/`, as wasmtime generates it.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "policy",
    imports: { default: async | trappable },
    exports: { default: async },
    with: {
        "kastellan:policy/metadata.broker": crate::imports::MarkedBroker,
        "kastellan:policy/metadata.region": kastellan_model::Region,
        "kastellan:policy/metadata.layout": crate::imports::Layout,
    },
});

pub use self::exports::kastellan::policy::lifecycle;
pub use self::kastellan::policy as wit;
