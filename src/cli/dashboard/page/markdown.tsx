// Draws Markdown as elements. No HTML string is ever made, so nothing in the text can become markup.

import markdownIt, { type Token } from 'markdown-it'
import { type ComponentChild, h, type VNode } from 'preact'
import { useMemo } from 'preact/hooks'
import { escapeControls } from '../../escape-controls.ts'

const MOST_LEVELS = 40

// A line such as "[ERROR]: timeout" would be taken for a link's definition, and not be shown.
const parser = markdownIt({ html: false, linkify: true }).disable('reference')
// `Link` decides. A target that the parser refused would leave its brackets in the text.
parser.validateLink = () => true

function attribute(token: Token, name: string): string {
  return String(token.attrGet(name) ?? '')
}

/** Only a web address can be followed. Any other target, such as a file, is shown in the tooltip. */
function Link({ target, children }: { target: string; children: ComponentChild }): VNode {
  return /^https?:\/\//i.test(target) ? (
    <a href={target} title={target} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  ) : (
    <span class="target" title={target}>
      {children}
    </span>
  )
}

function drawContainer(token: Token, children: ComponentChild[]): ComponentChild {
  if (token.hidden) return children
  switch (token.tag) {
    case 'a':
      return <Link target={attribute(token, 'href')}>{children}</Link>
    case 'table':
      if (token.content) return <pre class="wide">{token.content}</pre>
      return (
        <div class="wide">
          <table>{children}</table>
        </div>
      )
    case 'th':
    case 'td':
      return h(token.tag, { 'data-align': attribute(token, 'style').split(':')[1] }, children)
    case 'ol':
      return <ol start={Number(token.attrGet('start') ?? 1)}>{children}</ol>
    default:
      // The page has the first two levels of heading.
      return h(
        token.tag.replace(/^h(\d)$/, (_, level) => `h${Math.min(6, Number(level) + 2)}`),
        null,
        children,
      )
  }
}

function drawLeaf(token: Token, isInLink: boolean): ComponentChild {
  switch (token.type) {
    case 'inline':
      return draw(token.children ?? [])
    case 'fence':
    case 'code_block':
      return <pre class="wide">{token.content.replace(/\n$/, '')}</pre>
    case 'code_inline':
      return <code>{token.content}</code>
    case 'image': {
      const name = `[image${token.content && `: ${token.content}`}]`
      // A badge leads where its link does.
      return isInLink ? name : <Link target={attribute(token, 'src')}>{name}</Link>
    }
    case 'softbreak':
    case 'hardbreak':
      return '\n'
    case 'hr':
      return <hr />
    default:
      // An entity such as `&#x202e;` becomes a control character only now.
      return escapeControls(token.content)
  }
}

/** The tokens are flat, with one that opens and one that closes each container. */
function draw(tokens: Token[]): ComponentChild[] {
  const open: { token: Token; siblings: ComponentChild[] }[] = []
  let drawn: ComponentChild[] = []
  for (const token of tokens) {
    const closed = token.nesting < 0 ? open.pop() : undefined
    if (closed) {
      closed.siblings.push(drawContainer(closed.token, drawn))
      drawn = closed.siblings
    } else if (token.nesting > 0) {
      open.push({ token, siblings: drawn })
      drawn = []
    } else
      drawn.push(
        drawLeaf(
          token,
          open.some((each) => each.token.tag === 'a'),
        ),
      )
  }
  return drawn
}

/** The parser drops what is nested deeper than its limit, and puts no limit on emphasis. */
function isTooDeep({ level, children }: Token): boolean {
  return level >= MOST_LEVELS || (children ?? []).some(isTooDeep)
}

function cellsIn(row: string): number {
  return row.replace(/^[\s>]*\||(?<!\\)\|\s*$/g, '').split(/(?<!\\)\|/).length
}

/** The parser drops the cells that have no heading, as after a bare `a | b` in one. Such a table keeps its source. */
function parse(text: string): Token[] {
  const tokens = parser.parse(text, {})
  const lines = text.split('\n')
  for (const table of tokens.filter(({ type }) => type === 'table_open')) {
    const rows = lines.slice(...(table.map ?? []))
    const [, columns = 0, ...cells] = rows.map(cellsIn)
    if (cells.some((count) => count > columns)) table.content = rows.join('\n')
  }
  return tokens
}

export function Markdown({ text }: { text: string }): VNode {
  return useMemo(() => {
    const tokens = parse(text)
    return <div class="markdown">{tokens.some(isTooDeep) ? <p>{text}</p> : draw(tokens)}</div>
  }, [text])
}
