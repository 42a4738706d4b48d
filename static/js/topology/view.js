// What the topology shows, all of which is in its URL.
import { query } from "../dom.js";
import { topologyUrl } from "./words.js";

const CHOICES = ["link", "hop", "host", "site", "source", "dest"];
const SCENE = ["finding", "grid", "ip", "at", "interfaces"];

const some = (names) => Object.fromEntries([...query()].filter(([name, value]) => value && names.includes(name)));
export const sceneQuery = () => some(SCENE);
export const choiceQuery = () => some(CHOICES);
export const opened = () => ({ from: query().getAll("from"), to: query().getAll("to") });

// Another choice in the same scene, or the same choice in another.
export const choiceUrl = (choice) => topologyUrl({ ...sceneQuery(), ...opened(), ...choice });
export const sceneUrl = (changes) => topologyUrl({ ...sceneQuery(), ...choiceQuery(), ...changes });
