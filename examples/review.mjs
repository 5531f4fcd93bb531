import { connectRuntime } from 'subagent-mcp'

// Run it again with the same name, and it goes on where it was.
const name = process.argv[2] ?? 'review'
const sandbox = 'read-only'
const runtime = await connectRuntime()
try {
  const { id } = await runtime.startContinuable({ prompt: 'Read src/ and learn its layout.', sandbox, callId: name })
  await runtime.wait([id])

  const outputSchema = { type: 'object', properties: { faults: { type: 'array' } }, required: ['faults'] }
  const runs = await Promise.all(
    ['races', 'leaks'].map((kind) =>
      runtime.start({ prompt: `List the ${kind}.`, forkFrom: id, sandbox, outputSchema, callId: `${name} ${kind}` }),
    ),
  )
  for (const run of runs) {
    const { stop_reason, structured, diagnostic } = await run.result
    console.log(stop_reason, JSON.stringify(structured ?? diagnostic))
  }
} finally {
  await runtime.close()
}
