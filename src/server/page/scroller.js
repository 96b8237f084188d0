// Keeps the end of the conversation in view, unless the reader has scrolled away from it.
// @ts-check

const SLACK_PIXELS = 8;

export class Scroller {
  /**
   * @param {HTMLElement} area
   * @param {HTMLButtonElement} jump Shown while the end is out of view.
   */
  constructor(area, jump) {
    this.area = area;
    this.jump = jump;
    this.following = true;
    this.lastTop = 0;
    area.addEventListener("scroll", () => this.observe());
    jump.addEventListener("click", () => {
      this.toEnd();
      area.focus();
    });
    new ResizeObserver(() => this.settle()).observe(area);
  }

  /** Only the reader moves the view upwards and away from the end. */
  observe() {
    const { scrollTop, scrollHeight, clientHeight } = this.area;
    if (scrollHeight - scrollTop - clientHeight <= SLACK_PIXELS) this.following = true;
    else if (scrollTop < this.lastTop) this.following = false;
    this.lastTop = scrollTop;
    this.jump.hidden = this.following;
  }

  settle() {
    if (this.following) this.area.scrollTop = this.area.scrollHeight;
    this.observe();
  }

  /**
   * Runs something that changes the content. Scroll events come late, so this looks first.
   * @param {() => void} change
   */
  around(change) {
    this.observe();
    change();
    this.settle();
  }

  toEnd() {
    this.following = true;
    this.settle();
  }
}
