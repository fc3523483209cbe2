//! Holds output that has to wait for a total, in bounded memory.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use tempfile::SpooledTempFile;

/// Past this, a spool moves to a temporary file.
const IN_MEMORY_BYTES: usize = 1 << 20;

pub(crate) struct Spool(BufWriter<SpooledTempFile>);

impl Spool {
    pub(crate) fn drain_into(&mut self, out: &mut dyn Write) -> io::Result<()> {
        io::copy(&mut self.read_back()?, out).map(drop)
    }

    /// All that was written, from its start.
    pub(crate) fn read_back(&mut self) -> io::Result<impl BufRead> {
        self.0.rewind()?;
        Ok(BufReader::new(self.0.get_mut()))
    }
}

impl Default for Spool {
    fn default() -> Self {
        Self(BufWriter::new(SpooledTempFile::new(IN_MEMORY_BYTES)))
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
