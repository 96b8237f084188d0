// What the page uses of libraries.js, which cmake/PageLibraries.cmake makes.

export interface Token {
  type: string;
  tag: string;
  nesting: -1 | 0 | 1;
  content: string;
  markup: string;
  info: string;
  children: Token[] | null;
  attrGet(name: string): string | null;
}

interface State {
  src: string;
  tokens: Token[];
  level: number;
  push(type: string, tag: string, nesting: number): Token;
}

export interface InlineState extends State {
  pos: number;
  posMax: number;
}

export interface BlockState extends State {
  line: number;
  /** The column at which the current list item's content starts. */
  blkIndent: number;
  /** The same for the block that holds the current list. */
  listIndent: number;
  /** For each line: where it begins and ends in `src`, and its indentation in columns. */
  bMarks: number[];
  eMarks: number[];
  sCount: number[];
}

/** A rule says whether it matched. If `silent`, it adds no tokens. */
export type InlineRule = (state: InlineState, silent: boolean) => boolean;
export type BlockRule = (state: BlockState, start: number, end: number, silent: boolean) => boolean;

interface Ruler<Rule> {
  /** `alt` names the blocks that the rule may interrupt. */
  at(name: string, rule: Rule, options?: { alt: string[] }): void;
  before(other: string, name: string, rule: Rule, options?: { alt: string[] }): void;
  enableOnly(names: string[]): void;
  getRules(chain: string): Rule[];
}

export class MarkdownIt {
  constructor(options?: { html?: boolean; linkify?: boolean; maxNesting?: number });
  block: { ruler: Ruler<BlockRule> };
  inline: { ruler: Ruler<InlineRule> };
  linkify: { set(options: object): void; add(scheme: string, rule: null): void };
  validateLink: (address: string) => boolean;
  normalizeLink: (address: string) => string;
  normalizeLinkText: (address: string) => string;
  disable(rules: string[]): void;
  parse(text: string, environment: object): Token[];
}

export const katex: { render(tex: string, target: HTMLElement, options: object): void };
