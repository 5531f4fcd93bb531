// Runs before the build that npm starts by itself. With -g, npm gives that build no dependencies, and for a git URL it
// then leaves a link to a clone that it has deleted, so installing them from here would not help.
try {
  import.meta.resolve('esbuild')
} catch {
  console.error(`subagent-mcp cannot be built, because its devDependencies are not installed.
In a clone, run "npm ci" first.
"npm install -g" never installs them for a git URL. Give that URL to "npm pack", and install the file that it makes.`)
  process.exit(1)
}
