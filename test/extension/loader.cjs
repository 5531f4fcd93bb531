// Loads an extension as public reports say that Claude Desktop does, in a helper process of Electron. This is Node.
const { ChildProcess } = require('node:child_process')
const { appendFileSync } = require('node:fs')
const { PassThrough } = require('node:stream')
const { pathToFileURL } = require('node:url')

const [app, entry] = process.argv.slice(2)

process.execPath = app
process.argv = ['node', entry]
Object.defineProperty(process.versions, 'electron', { value: '40.0.0' })

// On Windows no script can stand in for the application, and tell that it was started.
const { spawn } = ChildProcess.prototype
ChildProcess.prototype.spawn = function (options) {
  if (options.file === app) appendFileSync(`${app}.started`, `${options.args}\n`)
  return spawn.call(this, options)
}

// Messages come through a port, so the input never ends. At the application's end, no code of the extension runs.
const input = new PassThrough()
process.stdin.on('data', (chunk) => input.write(chunk)).on('end', () => process.exit(0))
Object.defineProperty(process, 'stdin', { value: input })
process.on('SIGTERM', () => process.exit(0))

const write = process.stdout.write.bind(process.stdout)
process.stdout.write = (text, ...rest) => {
  write(String(text))
  const done = rest.find((each) => typeof each === 'function')
  if (done) process.nextTick(done)
  return true
}

void import(pathToFileURL(entry).href)
