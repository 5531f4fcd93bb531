import { keepFocus } from './focus.ts'
import { startInHost } from './host/frame.tsx'
import { IN_HOST } from './place.ts'
import { startInTab } from './tab.tsx'

keepFocus()
if (IN_HOST) void startInHost()
else startInTab()
