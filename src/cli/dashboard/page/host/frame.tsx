// The page as an MCP App. Each call that starts an agent gets a frame. Only the latest shows the agents: the others fold
// to one line, and ask nothing.

import { render, type VNode } from 'preact'
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { App } from '../app.tsx'
import { call, connect, refresh } from '../client.ts'
import { type Followed, useOverview } from '../overview.ts'
import { ask, host, type HostState, shakeHands, update, useHost } from './bridge.ts'
import { Findings, useCheckup } from './findings.tsx'
import { applyContext, openLinksByHost, watchFrame } from './fit.ts'
import { noteActivity, throughHost } from './through-host.ts'

/** Frames that appear together have all spoken by then, so only one of them unfolds. */
const TOGETHER_MS = 400

function SizeButton({ context: { displayMode, availableDisplayModes } }: HostState): VNode | null {
  const mode = displayMode === 'fullscreen' ? 'inline' : 'fullscreen'
  if (!availableDisplayModes?.includes(mode)) return null
  const change = (): void =>
    void ask<{ mode: typeof mode }>('ui/request-display-mode', { mode }).then(
      (given) => update({ context: { ...host.context, displayMode: given.mode } }),
      () => {},
    )
  return (
    <button type="button" onClick={change}>
      {mode === 'inline' ? 'Shrink' : 'Expand'}
    </button>
  )
}

/** Whether to check the setup unasked. */
function mayBeBroken({ overview, trouble, agentTree }: Followed, { input, result }: HostState): boolean {
  if (!overview) return trouble !== undefined
  if (result?.isError || overview.settings.problem !== undefined) return true
  const [newest] = agentTree.topLevel
  // A call with no arguments only shows the view. Any other may be about to start the first agent.
  return newest ? newest.state === 'error' : result !== undefined && Object.keys(input ?? {}).length === 0
}

function Unfolded({ state, isInUse }: { state: HostState; isInUse: boolean }): VNode {
  const followed = useOverview()
  const { overview, agents, agentTree } = followed
  const [newest] = agentTree.topLevel
  const checkup = useCheckup()
  const [showsFindings, setShowsFindings] = useState(false)
  const [refusedLink, setRefusedLink] = useState<string>()
  useEffect(() => openLinksByHost(setRefusedLink), [])
  const isAnyLive = agents.some(({ live }) => live)
  useEffect(() => {
    if (isAnyLive) noteActivity()
  }, [overview])
  useEffect(() => {
    noteActivity()
    refresh()
  }, [state.result])

  const isSuspect = mayBeBroken(followed, state)
  useEffect(() => {
    if (isSuspect) checkup.run()
  }, [isSuspect])
  const failures = checkup.findings?.filter(({ status }) => status === 'failure').length ?? 0
  // They take the agents' place, so not while one of those may need the person.
  useEffect(() => {
    if (failures > 0 && !isAnyLive) setShowsFindings(true)
  }, [checkup.findings])
  function check(): void {
    setShowsFindings(true)
    checkup.run()
  }

  const buttons = (
    <span class="buttons">
      <button type="button" onClick={check}>
        Check setup {failures > 0 && <span class="mark failed">{failures}</span>}
      </button>
      <SizeButton {...state} />
    </span>
  )
  return (
    <App
      {...followed}
      name="Subagents"
      buttons={buttons}
      empty={<p class="hint">No agents in this folder yet. Ask for a task to be handed to a subagent.</p>}
      // The selection must not move under someone who reads or types.
      suggested={isInUse ? undefined : (agents.find(({ isAsking }) => isAsking) ?? newest)?.id}
    >
      {refusedLink && (
        <p class="banner warning" role="alert">
          The link was not opened. Its address is <bdi>{refusedLink}</bdi>
        </p>
      )}
      {showsFindings && <Findings {...checkup} close={() => setShowsFindings(false)} />}
    </App>
  )
}

function Folded({ state: { input }, unfold }: { state: HostState; unfold: () => void }): VNode {
  const task = [input?.description, input?.name, input?.prompt].find((each) => typeof each === 'string')
  return (
    <header class="top folded">
      <h1>Subagents</h1>
      <bdi class="workspace">{task?.slice(0, 200)}</bdi>
      <span class="buttons">
        <button type="button" onClick={unfold}>
          Show
        </button>
      </span>
    </header>
  )
}

function Frame(): VNode {
  const state = useHost()
  const [isOpen, setOpen] = useState(false)
  const [isInUse, setInUse] = useState(false)
  const hasAsked = useRef(false)
  useLayoutEffect(() => applyContext(state.context), [state.context])

  // An old conversation has many frames, and those out of sight cost nothing.
  useEffect(() => {
    if (!state.isOnScreen || hasAsked.current) return
    hasAsked.current = true
    void call('open', {})
      .then(() => new Promise((resolve) => setTimeout(resolve, TOGETHER_MS)))
      .then(() => call('ping', {}))
      // Unfolded, it says what is wrong.
      .catch(() => {})
      .then(() => setOpen(true))
  }, [state.isOnScreen])

  useEffect(() => {
    function use(): void {
      noteActivity()
      if (!document.querySelector('.folded')) setInUse(true)
    }
    for (const type of ['pointerdown', 'keydown']) addEventListener(type, use)
  }, [])

  function unfold(): void {
    update({ isSuperseded: false })
    setOpen(true)
    // The others may fold in its place.
    call('open', {}).catch(() => {})
  }
  // A click keeps a view open only while the person stays in it, or has left words there.
  const isHeld =
    state.context.displayMode === 'fullscreen' ||
    (isInUse && (document.hasFocus() || Boolean(document.querySelector('textarea')?.value)))
  const isFolded = !isOpen || state.isTornDown || (state.isSuperseded && !isHeld)
  useEffect(() => {
    if (isOpen && isFolded) setOpen(false)
  }, [isOpen, isFolded])
  useEffect(() => addEventListener('blur', () => update({})), [])
  return isFolded ? <Folded state={state} unfold={unfold} /> : <Unfolded state={state} isInUse={isInUse} />
}

export async function startInHost(): Promise<void> {
  connect(throughHost)
  await shakeHands(document.documentElement.dataset.version ?? '')
  render(<Frame />, document.body)
  watchFrame()
}
