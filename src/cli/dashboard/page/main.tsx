import { render } from 'preact'
import { App } from './app.tsx'
import { storeTokenFromUrl } from './client.ts'
import { keepFocus } from './focus.ts'

storeTokenFromUrl()
// Pasting a new address into this tab changes only the fragment, which loads nothing.
addEventListener('hashchange', storeTokenFromUrl)
keepFocus()
render(<App />, document.body)
