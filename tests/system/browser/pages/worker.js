import "./remove_features.js";
import "../worker.js";
