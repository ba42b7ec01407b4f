// If the nightly job stops, its last page stays up, and only the reader's clock can tell.
const banner = document.getElementById("out-of-date");

function checkAge() {
  if (Date.now() >= Date.parse(banner.dataset.expires)) banner.hidden = false;
}

checkAge();
setInterval(checkAge, 60_000);
document.addEventListener("visibilitychange", checkAge);

// Case, accents and punctuation do not count.
const plain = text => text.normalize("NFKD").toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
const FEW = 3;
const search = document.getElementById("search");
const places = [...document.querySelectorAll(".place")].map(place => ({ place, name: plain(place.dataset.name), open: place.open }));
const folds = [...document.querySelectorAll(".more")].map(fold => ({ fold, open: fold.open }));

function unfold(all) {
  for (const each of folds) each.fold.open = all || each.open;
}

function find(text) {
  const wanted = plain(text), found = new Set(places.filter(each => each.name.includes(wanted)));
  for (const each of places) {
    each.place.hidden = !found.has(each);
    each.place.open = wanted ? found.size <= FEW : each.open;
  }
  unfold(wanted !== "");
  document.body.classList.toggle("searching", wanted !== "");
  document.getElementById("not-found").hidden = found.size > 0;
}

addEventListener("beforeprint", () => unfold(true));

if (search) {
  search.hidden = false;
  search.addEventListener("input", event => find(event.target.value));
}
