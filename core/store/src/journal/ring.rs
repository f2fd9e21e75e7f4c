//! Commits through io_uring: a batch's pieces are in flight together, and its sync follows in the same system call.

use std::fs::File;

use super::disk::DiskFile;

/// Says why, if not.
pub(super) fn is_available() -> bool {
    #[cfg(target_os = "linux")]
    let trial = io_uring::IoUring::new(linux::ENTRIES).map(drop);
    #[cfg(not(target_os = "linux"))]
    let trial = Err(std::io::Error::other("this is not Linux"));
    trial.inspect_err(|error| tracing::warn!(%error, "io_uring is unavailable, so the portable writer is used")).is_ok()
}

/// The file as it is, if no ring can be had for it.
pub(super) fn writing_to(file: File) -> Box<dyn DiskFile> {
    #[cfg(target_os = "linux")]
    if let Ok(ring) = io_uring::IoUring::new(linux::ENTRIES) {
        return Box::new(linux::RingFile { file, ring });
    }
    Box::new(file)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;

    use io_uring::squeue::Flags;
    use io_uring::types::{Fd, FsyncFlags};
    use io_uring::{IoUring, opcode};

    use super::DiskFile;

    pub(super) const ENTRIES: u32 = 16;
    const MIN_PIECE_BYTES: usize = 512 << 10;
    /// The user data of a write is its length, which is never this.
    const SYNC: u64 = 0;

    pub(super) struct RingFile {
        pub(super) file: File,
        pub(super) ring: IoUring,
    }

    impl RingFile {
        /// Tells whether all was written, and how the sync went unless it was called off.
        fn submit(&mut self, offset: u64, bytes: &[u8]) -> io::Result<(bool, Option<io::Result<()>>)> {
            let fd = Fd(self.file.as_raw_fd());
            let piece_bytes = bytes.len().div_ceil(ENTRIES as usize - 1).next_multiple_of(MIN_PIECE_BYTES);
            let is_one_piece = bytes.len() <= piece_bytes;
            let write = |(piece, at): (&[u8], u64)| {
                let write = opcode::Write::new(fd, piece.as_ptr(), piece.len() as u32).offset(at).build();
                write.user_data(piece.len() as u64).flags(if is_one_piece { Flags::IO_LINK } else { Flags::empty() })
            };
            let mut entries: Vec<_> =
                bytes.chunks(piece_bytes).zip((offset..).step_by(piece_bytes)).map(write).collect();
            let sync = opcode::Fsync::new(fd).flags(FsyncFlags::DATASYNC).build().user_data(SYNC);
            entries.push(sync.flags(if is_one_piece { Flags::empty() } else { Flags::IO_DRAIN }));

            // SAFETY: the file and `bytes` outlive the entries, since every one completes below before this returns.
            // Should waiting itself fail, the journal stops, and the kernel only ever reads from `bytes`.
            #[allow(unsafe_code, reason = "io_uring has no safe way to submit; docs/performance.md has its figures")]
            unsafe { self.ring.submission().push_multiple(&entries) }.map_err(io::Error::other)?;
            let (mut pending, mut is_written, mut synced) = (entries.len(), true, None);
            while pending > 0 {
                match self.ring.submit_and_wait(pending) {
                    Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                    _ => {}
                }
                for completion in self.ring.completion() {
                    pending -= 1;
                    match (completion.user_data(), completion.result()) {
                        (SYNC, 0) => synced = Some(Ok(())),
                        (SYNC, code) if -code == rustix::io::Errno::CANCELED.raw_os_error() => {}
                        (SYNC, code) => synced = Some(Err(io::Error::from_raw_os_error(-code))),
                        (len, written) => is_written &= u64::try_from(written) == Ok(len),
                    }
                }
            }
            Ok((is_written, synced))
        }
    }

    impl DiskFile for RingFile {
        fn size(&self) -> io::Result<u64> {
            self.file.size()
        }

        fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
            self.file.read(offset, into)
        }

        fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
            self.file.write(offset, bytes)
        }

        fn truncate(&self, size: u64) -> io::Result<()> {
            self.file.truncate(size)
        }

        fn sync(&self) -> io::Result<()> {
            self.file.sync()
        }

        fn write_and_sync(&mut self, offset: u64, bytes: &[u8]) -> io::Result<io::Result<()>> {
            match self.submit(offset, bytes) {
                Err(error) | Ok((_, Some(Err(error)))) => Ok(Err(error)),
                Ok((true, Some(Ok(())))) => Ok(Ok(())),
                // The portable way finishes a short write, or gives the reason why it cannot.
                Ok(_) => self.file.write_and_sync(offset, bytes),
            }
        }
    }
}
