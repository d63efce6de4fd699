//! The memory limit of a container or a batch job: on Linux, that of the process's control group.
//!
//! No allocation fails at this limit. The kernel kills the process once it touches too many pages.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use procfs::process::Process;
use procfs::{Current, Meminfo, ProcessCGroup};

/// The limit on this process's memory and swap in bytes, if it is below the machine's total. The
/// value is cached.
pub fn get_limit() -> Option<usize> {
    static LIMIT: OnceLock<Option<usize>> = OnceLock::new();
    *LIMIT.get_or_init(|| {
        let machine = Meminfo::current().ok()?;
        let limit = read_total_limit(&Process::myself().ok()?, machine.swap_total)?;
        (limit < machine.mem_total + machine.swap_total).then_some(limit as usize)
    })
}

/// The limit minus the current usage. File-backed pages are excluded, since the kernel can evict
/// them. Shared memory and swapped pages are included.
pub fn get_available_bytes() -> Option<usize> {
    let limit = get_limit()?;
    let status = Process::myself().ok()?.status().ok()?;
    let kibibytes: u64 = [status.rssanon, status.rssshmem, status.vmswap].iter().flatten().sum();
    Some(limit.saturating_sub(1024 * kibibytes as usize))
}

/// The bytes that can be allocated on the machine without swapping.
pub fn get_system_available_bytes() -> Option<usize> {
    Meminfo::current().ok()?.mem_available.map(|bytes| bytes as usize)
}

/// The limit on memory and swap together, on a machine with `swap_bytes` of swap.
fn read_total_limit(process: &Process, swap_bytes: u64) -> Option<u64> {
    let directories = find_group_directories(process)?;
    // A group with no limit has no such file, or the word "max" in it.
    let read_min = |name: &str| -> Option<u64> {
        let texts = directories.iter().filter_map(|path| read_to_string(path.join(name)).ok());
        texts.filter_map(|text| text.trim().parse().ok()).min()
    };
    let memory = read_min("memory.max").or_else(|| read_min("memory.limit_in_bytes"))?;
    // Version 2 limits swap by itself, and version 1 limits the sum.
    let swap = swap_bytes.min(read_min("memory.swap.max").unwrap_or(u64::MAX));
    let total = read_min("memory.memsw.limit_in_bytes").unwrap_or(u64::MAX);
    Some(memory.saturating_add(swap).min(total))
}

/// The directories of the process's memory control groups, and of their ancestors.
fn find_group_directories(process: &Process) -> Option<Vec<PathBuf>> {
    let groups = process.cgroups().ok()?.0;
    let mut directories = Vec::new();
    for mount in process.mountinfo().ok()?.0 {
        let is_mounted = |group: &&ProcessCGroup| match mount.fs_type.as_str() {
            "cgroup2" => group.hierarchy == 0,
            "cgroup" => group.controllers.iter().any(|name| name == "memory"),
            _ => false,
        };
        for group in groups.iter().filter(is_mounted) {
            // A container may have only its subtree of the hierarchy mounted.
            if let Ok(relative) = Path::new(&group.pathname).strip_prefix(&mount.root) {
                directories.extend(relative.ancestors().map(|path| mount.mount_point.join(path)));
            }
        }
    }
    Some(directories)
}

#[cfg(test)]
mod tests {
    use std::fs::{create_dir_all, remove_dir_all, write};

    use super::*;

    /// The limit of a mock process in `group`, with `root` of a hierarchy of type `fs_type`
    /// mounted.
    fn read_mock_limit(
        (group, fs_type, root): (&str, &str, &str),
        files: &[(&str, &str)],
        swap_bytes: u64,
    ) -> Option<u64> {
        let name = format!("sifs-cgroup-{}-{swap_bytes}", std::process::id());
        let directory = std::env::temp_dir().join(name);
        let mounted = directory.join("mounted");
        let mount = format!("30 20 0:26 {root} {} rw - {fs_type} cgroup rw\n", mounted.display());
        let process_files = [("../1/cgroup", group), ("../1/mountinfo", &mount)];
        create_dir_all(&mounted).unwrap();
        for (name, text) in process_files.iter().chain(files) {
            create_dir_all(mounted.join(name).parent().unwrap()).unwrap();
            write(mounted.join(name), text).unwrap();
        }
        let process = Process::new_with_root(directory.join("1")).unwrap();
        let limit = read_total_limit(&process, swap_bytes);
        remove_dir_all(directory).unwrap();
        limit
    }

    const VERSION_2: (&str, &str, &str) = ("0::/", "cgroup2", "/");
    const VERSION_1: (&str, &str, &str) = ("4:memory:/docker/a", "cgroup", "/docker/a");

    #[test]
    fn limit_is_the_minimum_over_ancestor_groups() {
        assert_eq!(read_mock_limit(VERSION_2, &[("memory.max", "500\n")], 0), Some(500));
        assert_eq!(read_mock_limit(VERSION_2, &[("memory.max", "max\n")], 0), None);
        let job = [
            ("job/memory.max", "700\n"),
            ("job/step/memory.max", "max\n"),
            ("other/memory.max", "100\n"),
        ];
        assert_eq!(read_mock_limit(("0::/job/step", "cgroup2", "/"), &job, 0), Some(700));
        let files = [("memory.limit_in_bytes", "300\n")];
        assert_eq!(read_mock_limit(VERSION_1, &files, 0), Some(300));
        assert_eq!(read_mock_limit(("4:cpu:/docker/a", "cgroup", "/docker/a"), &files, 0), None);
    }

    #[test]
    fn limit_includes_only_the_swap_that_the_group_may_use() {
        for (swap_limit, expected) in [("max", 1500), ("0", 500), ("200", 700), ("9000", 1500)] {
            let files = [("memory.max", "500"), ("memory.swap.max", swap_limit)];
            assert_eq!(read_mock_limit(VERSION_2, &files, 1000), Some(expected));
        }
        let files = [("memory.limit_in_bytes", "300"), ("memory.memsw.limit_in_bytes", "400")];
        assert_eq!(read_mock_limit(VERSION_1, &files, 1000), Some(400));
    }
}
