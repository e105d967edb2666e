//! Generates the messages, and with the `grpc` feature the service stubs.

use std::error::Error;
use std::path::Path;

use prost::Message;
use prost_types::field_descriptor_proto::Type;

/// Fields of these types stay encoded in Rust, where they are `Bytes`; the wire is the same. That
/// lets a receiver check a value's size and depth before it decodes the next level.
const KEPT_ENCODED: [&str; 2] = [".outrigger.v1.Values", ".outrigger.v1.Table"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=outrigger");
    // These files import all the others.
    let mut descriptors =
        protox::compile(["outrigger/v1/node.proto", "outrigger/v1/exchange.proto"], ["."])?;
    let out = std::env::var("OUT_DIR")?;
    std::fs::write(Path::new(&out).join("descriptors.bin"), descriptors.encode_to_vec())?;

    for file in &mut descriptors.file {
        // `Play` carries frames that are already encoded, so `outrigger-transport` serves it.
        file.service.retain(|service| service.name() != "Play");
        let fields = file.message_type.iter_mut().flat_map(|message| &mut message.field);
        for field in fields.filter(|field| KEPT_ENCODED.contains(&field.type_name())) {
            field.set_type(Type::Bytes);
            field.type_name = None;
        }
    }
    let grpc = cfg!(feature = "grpc");
    tonic_prost_build::configure()
        .build_client(grpc)
        .build_server(grpc)
        .build_transport(false)
        .bytes(".")
        .btree_map(".")
        .compile_fds(descriptors)?;
    Ok(())
}
