//! Reading what users write.

mod extent;
pub mod follow;
pub mod manifests;
pub mod outline;
pub mod vendor;
pub mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_FILE_MIB: u64 = 256;

/// The bytes of a file, or of standard input for `-`.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    let length = source.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(
        length as u64 <= MAX_FILE_MIB << 20,
        "larger than the limit of {MAX_FILE_MIB} MiB"
    );
    Ok(bytes)
}
