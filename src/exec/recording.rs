//! The rows that a scan has fetched, kept to be read again.
//!
//! A rescan then costs no round trip, and cannot see what the statement has written since.

use crate::{
    codec::Cells,
    pg::{Result, settings, spool::SpoolFile},
};

#[derive(Default)]
pub struct Recording {
    /// The first blocks, up to `work_mem`.
    in_memory: Vec<Cells>,
    bytes: usize,
    /// The rest, and their sizes.
    spilled: Option<(SpoolFile, Vec<usize>)>,
    next: usize,
}

impl Recording {
    pub fn add(&mut self, rows: &Cells) -> Result<()> {
        self.bytes += rows.as_bytes().len();
        if self.spilled.is_none() && self.bytes <= settings::work_mem_bytes() {
            self.in_memory.push(rows.clone());
        } else {
            let (file, sizes) = self.spilled.get_or_insert_with(|| (SpoolFile::new(), Vec::new()));
            file.append(rows.as_bytes())?;
            file.seek_to_end();
            sizes.push(rows.as_bytes().len());
        }
        self.next += 1;
        Ok(())
    }

    pub fn rewind(&mut self) {
        self.next = 0;
        self.spilled.iter_mut().for_each(|(file, _)| file.rewind());
    }

    /// The next block, until the replay has caught up with what was recorded.
    pub fn replay(&mut self) -> Result<Option<Cells>> {
        let block = match (self.in_memory.get(self.next), &mut self.spilled) {
            (Some(block), _) => block.clone(),
            (None, Some((file, sizes))) if self.next - self.in_memory.len() < sizes.len() => {
                Cells::from_bytes(file.read_next(sizes[self.next - self.in_memory.len()])?)
            }
            _ => return Ok(None),
        };
        self.next += 1;
        Ok(Some(block))
    }
}
