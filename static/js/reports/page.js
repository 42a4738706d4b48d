// A report's page. The server draws the tables; this adds the graph, and keeps the address short.
import { firstData } from "../dom.js";
import { drawGraph } from "./graph.js";

const form = document.getElementById("question");

form.addEventListener("formdata", ({ formData }) => {
  if (formData.get("first_day")) formData.delete("period");
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});
// Dates take the place of the period, so choosing a period must clear them.
form.elements.period.addEventListener("change", () => (form.elements.first_day.value = form.elements.last_day.value = ""));

document.getElementById("print")?.addEventListener("click", (event) => {
  event.preventDefault();
  print();
});

const canvas = document.querySelector("#graph canvas");
if (canvas) {
  const chart = firstData();
  const draw = () => drawGraph(canvas, chart);
  // Paper is white whatever the theme, and a canvas keeps the colours and the size that it was drawn with.
  const forPaper = (printing) => () => {
    document.documentElement.classList.toggle("paper", printing);
    document.dispatchEvent(new Event("themechange"));
  };
  addEventListener("beforeprint", forPaper(true));
  addEventListener("afterprint", forPaper(false));
  document.addEventListener("themechange", draw);
  draw();
}
