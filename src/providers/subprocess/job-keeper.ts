// Ends process trees on Windows, which has no process groups. Node cannot make a job object, so one PowerShell holds
// them for all the programs of this process. Node takes it along when it dies, and Windows then ends what is in them.

import { type ChildProcess, type ChildProcessByStdio, spawn, spawnSync } from 'node:child_process'
import type { Readable, Writable } from 'node:stream'
import { commandLine, type CommandLine } from '../../runtime/util/command-line.ts'
import { deferred } from '../../runtime/util/deferred.ts'
import { windowsProgram } from '../../runtime/util/find-program.ts'
import { withTimeout } from '../../runtime/util/in-time.ts'
import { onLines } from '../../runtime/util/lines.ts'
import { windowsPowerShell } from '../../runtime/util/powershell.ts'
import { checkPipes, holdProcess, type Watcher } from './started.ts'

const ANSWER_MS = 10_000
/** PowerShell takes a second to start, and some 60 MB while it waits. */
const IDLE_MS = 300_000
const READY = 'ready'

/**
 * C# 5, for Windows PowerShell. It reads `hold ID PID TIME` and `end ID`, and answers the second with the id. A pid is
 * soon given out again, so only a process that had started by TIME is taken, and only children that are younger than it.
 * What a program started before it was taken gets a job of its own, since it may be in another job already.
 */
const KEEPER = `
using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;
public static class Keeper {
  [StructLayout(LayoutKind.Sequential, CharSet = CharSet.Unicode)] struct Entry {
    public int Size, Usage, Pid; public IntPtr Heap; public int Module, Threads, Parent, Priority, Flags;
    [MarshalAs(UnmanagedType.ByValTStr, SizeConst = 260)] public string File;
  }
  [DllImport("kernel32")] static extern IntPtr CreateToolhelp32Snapshot(int what, int pid);
  [DllImport("kernel32")] static extern bool Process32FirstW(IntPtr snapshot, ref Entry entry);
  [DllImport("kernel32")] static extern bool Process32NextW(IntPtr snapshot, ref Entry entry);
  [DllImport("kernel32")] static extern IntPtr OpenProcess(int access, bool inherit, int pid);
  [DllImport("kernel32")] static extern bool GetProcessTimes(IntPtr process, out long start, out long a, out long b, out long c);
  [DllImport("kernel32")] static extern IntPtr CreateJobObjectW(IntPtr security, IntPtr name);
  [DllImport("kernel32")] static extern bool SetInformationJobObject(IntPtr job, int kind, int[] limits, int size);
  [DllImport("kernel32")] static extern bool QueryInformationJobObject(IntPtr job, int kind, int[] counts, int size, IntPtr used);
  [DllImport("kernel32")] static extern bool AssignProcessToJobObject(IntPtr job, IntPtr process);
  [DllImport("kernel32")] static extern bool TerminateJobObject(IntPtr job, int code);
  [DllImport("kernel32")] static extern bool CloseHandle(IntPtr handle);
  const int Terminate = 0x1, SetQuota = 0x100, Query = 0x1000, KillOnClose = 0x2000;

  static List<int> ChildrenOf(int pid) {
    var children = new List<int>();
    var entry = new Entry { Size = Marshal.SizeOf(typeof(Entry)) };
    IntPtr snapshot = CreateToolhelp32Snapshot(2, 0);
    for (bool has = Process32FirstW(snapshot, ref entry); has; has = Process32NextW(snapshot, ref entry))
      if (entry.Parent == pid) children.Add(entry.Pid);
    CloseHandle(snapshot);
    return children;
  }

  static void Hold(List<IntPtr> jobs, int pid, long earliest, long latest) {
    IntPtr process = OpenProcess(Terminate | SetQuota | Query, false, pid);
    long start, other;
    if (process == IntPtr.Zero) return;
    if (GetProcessTimes(process, out start, out other, out other, out other) && start >= earliest && start <= latest) {
      IntPtr job = CreateJobObjectW(IntPtr.Zero, IntPtr.Zero);
      var limits = new int[IntPtr.Size == 8 ? 36 : 28];
      // No breakaway: Git Bash would take that offer for each program that it starts.
      limits[4] = KillOnClose;
      SetInformationJobObject(job, 9, limits, limits.Length * 4);
      AssignProcessToJobObject(job, process);
      jobs.Add(job);
      long now = DateTime.UtcNow.ToFileTimeUtc();
      foreach (int child in ChildrenOf(pid)) Hold(jobs, child, start, now);
    }
    CloseHandle(process);
  }

  static void End(List<IntPtr> jobs) {
    foreach (IntPtr job in jobs) TerminateJobObject(job, 1);
    var counts = new int[12];
    int pauses = 200;
    foreach (IntPtr job in jobs) {
      while (QueryInformationJobObject(job, 1, counts, 48, IntPtr.Zero) && counts[10] > 0 && pauses-- > 0)
        System.Threading.Thread.Sleep(10);
      CloseHandle(job);
    }
  }

  public static void Run() {
    var trees = new Dictionary<string, List<IntPtr>>();
    Console.WriteLine("${READY}");
    for (string line; (line = Console.ReadLine()) != null; ) {
      string[] words = line.Split(' ');
      if (words[0] == "hold") {
        long latest = (long.Parse(words[3]) + 11644473600000) * 10000;
        Hold(trees[words[1]] = new List<IntPtr>(), int.Parse(words[2]), 0, latest);
      } else {
        End(trees[words[1]]);
        trees.Remove(words[1]);
        Console.WriteLine(words[1]);
      }
    }
  }
}`

export class JobKeeper {
  /** False if PowerShell is missing, or a policy forbids it to run or to compile. */
  readonly ready: Promise<boolean>
  isOver = false
  private isReady = false
  private readonly process?: ChildProcessByStdio<Writable, Readable, null>
  /** Each tree that is held, with what to call once it has ended. */
  private readonly trees = new Map<string, () => void>()
  private lastId = 0
  private idle?: NodeJS.Timeout

  constructor(powerShell: (script: string, env: Record<string, string>) => CommandLine = windowsPowerShell) {
    const ready = deferred<boolean>()
    this.ready = ready.promise
    const { file, args, options } = powerShell('Add-Type $env:SUBAGENT_KEEPER; [Keeper]::Run()', {
      SUBAGENT_KEEPER: KEEPER,
    })
    try {
      this.process = checkPipes(
        spawn(file, args, { ...options, cwd: windowsProgram(''), stdio: ['pipe', 'pipe', 'ignore'] }),
      )
    } catch {
      // Node throws at once where AppLocker or a virus scanner forbids the program.
      ready.resolve(false)
      return
    }
    const onEnd = (): void => {
      // One that could not start is not tried again for each program.
      this.isOver ||= this.isReady
      this.isReady = false
      ready.resolve(false)
      for (const ended of this.trees.values()) ended()
    }
    this.process.on('error', onEnd).on('exit', onEnd)
    this.process.stdin.on('error', () => {})
    onLines(this.process.stdout, {
      maxChars: () => 1000,
      line: (text) => (text.trim() === READY ? ready.resolve((this.isReady = true)) : this.trees.get(text.trim())?.()),
      tooLong() {},
    })
    holdProcess(this.process, false)
  }

  /** Call it straight after the start of `root`. Returns what ends its tree. */
  hold(root: ChildProcess): () => Promise<void> {
    const [id, ended] = [String(++this.lastId), deferred()]
    clearTimeout(this.idle)
    this.trees.set(id, ended.resolve)
    this.process?.stdin.write(`hold ${id} ${root.pid} ${Date.now() + 1}\n`)
    return async () => {
      this.process?.stdin.write(`end ${id}\n`)
      if (this.isReady) await withTimeout(ANSWER_MS, ended.promise)
      else killTree(root)
      this.trees.delete(id)
      if (this.trees.size === 0) this.idle = setTimeout(() => this.close(), IDLE_MS).unref()
    }
  }

  close(): void {
    this.isOver = true
    // One that hangs as it starts would never see its input end.
    this.process?.kill()
  }
}

/**
 * Finds only the processes whose parents live. Node holds the pid of its child until it has handled the exit, so this
 * blocks: otherwise the pid could be another program's by the time that `taskkill` looks.
 */
function killTree({ pid, exitCode, signalCode }: ChildProcess): void {
  if (exitCode !== null || signalCode !== null) return
  const { file, args, options } = commandLine(windowsProgram('taskkill.exe'), ['/T', '/F', '/PID', String(pid)], {})
  spawnSync(file, args, { ...options, stdio: 'ignore', timeout: ANSWER_MS })
}

let keeper: JobKeeper | undefined

/** Windows does not show a process's environment, so a marker finds nothing. What a program leaves ends with it. */
export function windowsWatcher(marker: Record<string, string>): Watcher {
  let endTree: (() => Promise<void>) | undefined
  let ending: Promise<void> | undefined
  const end = async (): Promise<void> => (ending ??= endTree?.())
  return {
    marker,
    watch(root) {
      if (!keeper || keeper.isOver) keeper = new JobKeeper()
      endTree = keeper.hold(root)
    },
    snapshot: async () => {},
    end,
    dismiss: end,
  }
}
