// Holds a call back until the script's earlier calls on the same child are done, so that it meets that child in the
// same state on every run. Calls that only start from a child's work or history run side by side.

import type { Settlement } from '../../runtime/contract/notice.ts'
import type { ScriptCall } from '../../runtime/contract/workflow.ts'

type Call = ScriptCall['call']

/** Calls that may be under way together: one that changes the child, or any number that only read it. */
interface Group<Item> {
  onlyReads: boolean
  items: Item[]
  open: number
  next?: Group<Item>
}

export class CallOrder<Item extends { call: Call }> {
  private readonly lastGroups = new Map<string, Group<Item>>()
  private readonly places = new Map<Item, { groups: Map<string, Group<Item>>; blocked: number }>()
  private readonly lastNotices = new Map<string, string>()
  private readonly branchOwners = new Map<string, string>()
  /** By child: the group that is under way. */
  private readonly firstGroups = new Map<string, Group<Item>>()

  /** How many calls were added and have not finished. */
  get size(): number {
    return this.places.size
  }

  /** Whether it may be made now. If not, `finish` gives it later. */
  add(item: Item): boolean {
    const onlyReads = item.call.kind === 'start'
    const place = { groups: new Map<string, Group<Item>>(), blocked: 0 }
    for (const child of this.childrenOf(item.call)) {
      const last = this.lastGroups.get(child)
      const group = last?.onlyReads && onlyReads ? last : { onlyReads, items: [], open: 0 }
      if (!last) this.firstGroups.set(child, group)
      else if (last !== group) last.next = group
      this.lastGroups.set(child, group)
      group.open++
      place.groups.set(child, group)
      if (this.firstGroups.get(child) === group) continue
      group.items.push(item)
      place.blocked++
    }
    this.places.set(item, place)
    return place.blocked === 0
  }

  /** Gives the calls that waited only for this one. */
  finish(item: Item, settlement?: Settlement): Item[] {
    if (settlement) this.lastNotices.set(settlement.agent_id, settlement.notice_id)
    if (settlement?.branch !== undefined) this.branchOwners.set(settlement.branch, settlement.agent_id)
    const freed: Item[] = []
    for (const [child, group] of this.places.get(item)?.groups ?? []) {
      if (--group.open > 0) continue
      if (group.next) this.firstGroups.set(child, group.next)
      else for (const groups of [this.firstGroups, this.lastGroups]) groups.delete(child)
      for (const waiting of group.next?.items.splice(0) ?? []) {
        const place = this.places.get(waiting)
        if (place && --place.blocked === 0) freed.push(waiting)
      }
    }
    this.places.delete(item)
    return freed
  }

  after({ call }: Item): string[] {
    return this.childrenOf(call).flatMap((child) => this.lastNotices.get(child) ?? [])
  }

  /** Some may be git refs, which no call changes. */
  private childrenOf(call: Call): string[] {
    if (call.kind !== 'start') return 'agentId' in call ? [call.agentId] : []
    const { base, forkFrom } = call.options
    return [...new Set([base, forkFrom].flatMap((name) => (name ? (this.branchOwners.get(name) ?? name) : [])))]
  }
}
